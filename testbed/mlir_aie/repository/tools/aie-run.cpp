// aie-run KERNEL: prints what the kernel makes of each number on the standard input.
#include <cstdio>
#include <xrt.h>

int main(int argc, char **argv) {
  xrt_kernel kernel = argc == 2 && xrt_open_device() ? xrt_load_kernel(argv[1]) : nullptr;
  if (!kernel) {
    std::fputs("aie-run: no NPU, or no kernel\n", stderr);
    return 1;
  }
  for (int number; std::scanf("%d", &number) == 1;)
    std::printf("%d\n", kernel(number));
}
