// RUN: gradlower compile %s -o %t.mlir && filecheck %s < %t.mlir

// Erf needs no select, which would split an XNNPACK partition.
// CHECK-NOT: tfl.select
// CHECK: "tfl.tanh"
// CHECK-NEXT: return
func.func @f(%x: tensor<4xf32>) -> tensor<4xf32> {
  %y = "tf.Erf"(%x) : (tensor<4xf32>) -> tensor<4xf32>
  return %y : tensor<4xf32>
}
