// RUN: gradlower grad %s | filecheck %s

// The gradient of the smaller operand is summed.
func.func @f(%a: tensor<2x3xf32>, %b: tensor<3xf32>) -> tensor<2x3xf32> {
  %y = "tf.AddV2"(%a, %b) : (tensor<2x3xf32>, tensor<3xf32>) -> tensor<2x3xf32>
  return %y : tensor<2x3xf32>
}
// CHECK: "tf.Sum"
// CHECK: return {{.*}} : tensor<2x3xf32>, tensor<3xf32>
