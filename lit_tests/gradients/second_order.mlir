// RUN: gradlower grad %s | filecheck %s

// A gradient op is linear in dy.
func.func @f(%dy: tensor<3xf32>, %x: tensor<3xf32>) -> tensor<3xf32> {
  %y = "tf.ReluGrad"(%dy, %x) : (tensor<3xf32>, tensor<3xf32>) -> tensor<3xf32>
  return %y : tensor<3xf32>
}
// CHECK: "tf.ReluGrad"
// CHECK: "tf.Fill"
