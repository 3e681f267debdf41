#include "operations.h"

#include <cstdio>
#include <ctime>

static long now() {
  timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1'000'000'000 + time.tv_nsec;
}

struct Zone {
  const char *name;
  int chip;
  long start = now();

  ~Zone() {
    if (PROFILER)
      std::printf("%s %d %ld %ld\n", name, chip, start, now());
  }
};

void matmul(int chip, const Tile &left, const Tile &right, Tile &product) {
  Zone zone{"Matmul", chip};
  for (int row = 0; row < TILE; row++)
    for (int column = 0; column < TILE; column++) {
      product[row][column] = 0;
      for (int k = 0; k < TILE; k++)
        product[row][column] += left[row][k] * right[k][column];
    }
}

void transpose(int chip, const Tile &tile, Tile &transposed) {
  Zone zone{"Transpose", chip};
  for (int row = 0; row < TILE; row++)
    for (int column = 0; column < TILE; column++)
      transposed[column][row] = tile[row][column];
}
