#pragma once

#include <vector>

// How many of a tensor's elements each tile holds, when they are spread evenly.
std::vector<unsigned> SpreadOverTiles(unsigned elements);
