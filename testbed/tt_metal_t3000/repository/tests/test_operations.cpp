// test_operations A B: checks on every chip that the transpose of AB is the product of the transposes.
#include "operations.h"

#include <cstdlib>
#include <cstring>
#include <umd.h>

static void require(bool holds, const char *complaint) {
  if (!holds) {
    std::fprintf(stderr, "FAILED: %s\n", complaint);
    std::exit(1);
  }
}

static void load(const char *path, Tile &tile) {
  std::FILE *file = std::fopen(path, "rb");
  require(file && std::fread(tile, sizeof tile, 1, file) == 1, "a tile is missing, or is only a pointer into LFS");
}

int main(int, char **argv) {
  Tile a, b, ab, a_t, b_t, ab_t, b_t_a_t;
  load(argv[1], a);
  load(argv[2], b);
  for (int chip = 0; chip < umd::chips; chip++) {
    require(umd::open_chip(chip), "a board is missing");
    matmul(chip, a, b, ab);
    transpose(chip, ab, ab_t);
    transpose(chip, a, a_t);
    transpose(chip, b, b_t);
    matmul(chip, b_t, a_t, b_t_a_t);
    require(std::memcmp(ab_t, b_t_a_t, sizeof ab_t) == 0, "the products differ");
  }
}
