// RUN: mlir-opt %s | enzymemlir-opt | mlir-opt --canonicalize | FileCheck %s

// CHECK-LABEL: @square
// CHECK-NEXT: %[[TWICE:.*]] = arith.addf %arg0, %arg0
// CHECK-NEXT: return %[[TWICE]]
func.func @square(%x: f64) -> f64 {
  %square = arith.mulf %x, %x : f64
  return %square : f64
}
