#include <stdio.h>
#include <string.h>

#include "kernels.h"

#define EXPECT(got, wanted) expect(__LINE__, #got, got, wanted)

/* A line in this form becomes an annotation, on GitHub and in bringup. */
static int expect(int line, const char *what, float got, float wanted) {
  if (got != wanted)
    printf("::error file=%s,line=%d::%s is %g, not %g\n", __FILE__, line, what, got, wanted);
  return got != wanted;
}

int main(int argc, char **argv) {
  float x[] = {1, 2, 3}, y[] = {4, 5, 6};
  if (argc > 1 && strcmp(argv[1], "dot") == 0)
    return EXPECT(dot(3, x, y), 32);
  saxpy(3, 2, x, y);
  return EXPECT(y[0], 6) | EXPECT(y[2], 12);
}
