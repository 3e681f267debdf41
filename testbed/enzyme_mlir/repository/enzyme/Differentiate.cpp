// Makes a function of one f64, as mlir-opt prints it, return its derivative. This is forward mode.
#include "Operation.h"

#include <iostream>

static std::string tangent(const std::string &value) { return "%d" + value.substr(1); }

static void emit(const std::string &result, const std::string &name, const std::string &left, const std::string &right) {
  std::cout << result << " = " << name << ' ' << left << ", " << right << " : f64\n";
}

static void differentiate(const mlir::BinaryOperation &op) {
  std::string result = tangent(op.result);
  if (op.name == "arith.mulf") {
    emit(result + "_left", "arith.mulf", tangent(op.left), op.right);
    emit(result + "_right", "arith.mulf", op.left, tangent(op.right));
    emit(result, "arith.addf", result + "_left", result + "_right");
  } else { // a sum or a difference
    emit(result, op.name, tangent(op.left), tangent(op.right));
  }
}

int main() {
  for (std::string line; std::getline(std::cin, line);) {
    if (line.find("return %") != std::string::npos)
      line = "return " + tangent(line.substr(line.find('%')));
    std::cout << line << '\n';
    if (line.find("func.func") != std::string::npos)
      std::cout << "%darg0 = arith.constant 1.0 : f64\n";
    if (auto operation = mlir::parseBinaryOperation(line))
      differentiate(*operation);
  }
}
