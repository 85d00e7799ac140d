// RUN: gradlower opt %s --raise-tfl | filecheck %s

// A file may leave the bias out altogether.
// CHECK: "tf.MatMul"
func.func @f(%x: tensor<2x3xf32>, %w: tensor<4x3xf32>) -> tensor<2x4xf32> {
  %0 = "tfl.fully_connected"(%x, %w) : (tensor<2x3xf32>, tensor<4x3xf32>) -> tensor<2x4xf32>
  return %0 : tensor<2x4xf32>
}
