#pragma once
#include <optional>
#include <string>

namespace mlir {

struct BinaryOperation {
  std::string result, name, left, right, type;
};

// Reads a line such as `%0 = arith.mulf %a, %b : f64`.
std::optional<BinaryOperation> parseBinaryOperation(const std::string &line);

} // namespace mlir
