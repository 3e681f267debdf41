#pragma once

constexpr int TILE = 32;
using Tile = int[TILE][TILE];

// These run on the host. A build with the profiler prints, for each call: name, chip, start and end in nanoseconds.
void matmul(int chip, const Tile &left, const Tile &right, Tile &product);
void transpose(int chip, const Tile &tile, Tile &transposed);
