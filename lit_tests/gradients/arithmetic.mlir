// RUN: gradlower grad %s | filecheck %s

// A tie goes to the first operand.
func.func @f(%a: tensor<3xf32>, %b: tensor<3xf32>) -> tensor<3xf32> {
  %y = "tf.Maximum"(%a, %b) : (tensor<3xf32>, tensor<3xf32>) -> tensor<3xf32>
  return %y : tensor<3xf32>
}
// CHECK: "tf.GreaterEqual"
// CHECK: "tf.SelectV2"
