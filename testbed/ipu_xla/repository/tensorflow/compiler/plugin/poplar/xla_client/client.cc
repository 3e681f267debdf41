#include "tensorflow/compiler/plugin/poplar/xla_client/client.h"

#include <poplar/Target.hpp>

std::vector<unsigned> SpreadOverTiles(unsigned elements) {
  const unsigned tiles = poplar::modelTiles();
  std::vector<unsigned> shares(tiles, elements / tiles);
  for (unsigned tile = 0; tile < elements % tiles; ++tile) ++shares[tile];
  return shares;
}
