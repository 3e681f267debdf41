// RUN: mlir-opt %s | enzymemlir-opt | mlir-opt --canonicalize | FileCheck %s

// CHECK-LABEL: @twice
// CHECK-NEXT: %[[TWO:.*]] = arith.constant 2.0
// CHECK-NEXT: return %[[TWO]]
func.func @twice(%x: f64) -> f64 {
  %sum = arith.addf %x, %x : f64
  return %sum : f64
}
