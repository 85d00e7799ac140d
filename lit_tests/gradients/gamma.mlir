// RUN: gradlower grad %s | filecheck %s

// CHECK: "tf.Digamma"(%x)
func.func @f(%x: tensor<3xf32>) -> tensor<3xf32> {
  %y = "tf.Lgamma"(%x) : (tensor<3xf32>) -> tensor<3xf32>
  return %y : tensor<3xf32>
}
