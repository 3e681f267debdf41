#include "Operation.h"

#include <sstream>

std::optional<mlir::BinaryOperation> mlir::parseBinaryOperation(const std::string &line) {
  BinaryOperation operation;
  std::string equals, colon;
  std::istringstream(line) >> operation.result >> equals >> operation.name >> operation.left >> operation.right >>
      colon >> operation.type;
  if (equals != "=" || colon != ":")
    return std::nullopt;
  operation.left.pop_back(); // its comma
  return operation;
}
