// A stand-in for the user-mode driver of a T3000: four boards with two chips each.
#pragma once
#include <cstdio>
#include <fcntl.h>

namespace umd {

constexpr int chips = 8;

inline bool open_chip(int chip) {
  char node[32];
  std::snprintf(node, sizeof node, "/dev/tenstorrent/%d", chip % 4);
  return open(node, O_RDWR) >= 0;
}

} // namespace umd
