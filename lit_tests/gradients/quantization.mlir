// RUN: gradlower grad %s | filecheck %s

// The gradient passes through the rounding.
func.func @f(%x: tensor<3xf32>) -> tensor<3xf32> {
  %y = "tf.FakeQuantWithMinMaxArgs"(%x) : (tensor<3xf32>) -> tensor<3xf32>
  return %y : tensor<3xf32>
}
// CHECK: "tf.FakeQuantWithMinMaxArgsGradient"
