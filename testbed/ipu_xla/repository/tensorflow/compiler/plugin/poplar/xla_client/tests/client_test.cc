#include "tensorflow/compiler/plugin/poplar/xla_client/client.h"

#include <cassert>

// The eight tiles are those of the workflow's TF_POPLAR_FLAGS.
int main() { assert((SpreadOverTiles(19) == std::vector<unsigned>{3, 3, 3, 2, 2, 2, 2, 2})); }
