// Stands in for the Poplar SDK: a model of an IPU that has only a number of tiles.
#pragma once

#include <cstdlib>
#include <stdexcept>
#include <string>

namespace poplar {

inline unsigned modelTiles() {
  const char* flags = std::getenv("TF_POPLAR_FLAGS");
  const std::string text = flags ? flags : "", option = "--ipu_model_tiles=";
  const auto at = text.find(option);
  if (at == std::string::npos) throw std::runtime_error("no IPU, and no model of one");
  return std::stoul(text.substr(at + option.size()));
}

}  // namespace poplar
