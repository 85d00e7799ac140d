// RUN: gradlower compile %s -o %t.mlir && filecheck %s < %t.mlir

// Each column has a search for its pivot.
// CHECK-COUNT-3: "tfl.arg_max"
func.func @f(%x: tensor<5x3x3xf32>) -> tensor<5x3x3xf32> {
  %y = "tf.MatrixInverse"(%x) : (tensor<5x3x3xf32>) -> tensor<5x3x3xf32>
  return %y : tensor<5x3x3xf32>
}
