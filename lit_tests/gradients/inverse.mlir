// RUN: gradlower grad %s | filecheck %s

// CHECK:         "tf.MatrixInverse"
// CHECK-COUNT-2: "tf.BatchMatMulV2"
func.func @f(%x: tensor<5x3x3xf32>) -> tensor<5x3x3xf32> {
  %y = "tf.MatrixInverse"(%x) : (tensor<5x3x3xf32>) -> tensor<5x3x3xf32>
  return %y : tensor<5x3x3xf32>
}
