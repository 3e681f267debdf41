// RUN: mlir-opt %s --affine-loop-tile=tile-size=16 | FileCheck %s

// CHECK: affine.for %{{.*}} = 0 to 64 step 16
// CHECK-NEXT: affine.for
func.func @fill(%buffer: memref<64xi32>, %value: i32) {
  affine.for %i = 0 to 64 {
    affine.store %value, %buffer[%i] : memref<64xi32>
  }
  return
}
