// RUN: gradlower grad %s | filecheck %s

// A bias is summed by its own gradient op.
func.func @f(%x: tensor<2x3xf32>, %b: tensor<3xf32>) -> tensor<2x3xf32> {
  %y = "tf.BiasAdd"(%x, %b) : (tensor<2x3xf32>, tensor<3xf32>) -> tensor<2x3xf32>
  return %y : tensor<2x3xf32>
}
// CHECK-NOT: "tf.BiasAdd"
// CHECK: "tf.BiasAddGrad"
