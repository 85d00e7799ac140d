// RUN: gradlower grad %s | filecheck %s

// The gradient of a list is a list.
func.func @f(%x: tensor<2x3xf32>, %i: tensor<i32>) -> tensor<3xf32> {
  %shape = "tf.Const"() <{value = dense<3> : tensor<1xi32>}> : () -> tensor<1xi32>
  %list = "tf.TensorListFromTensor"(%x, %shape) : (tensor<2x3xf32>, tensor<1xi32>) -> tensor<!tf_type.variant<tensor<3xf32>>>
  %y = "tf.TensorListGetItem"(%list, %i, %shape) : (tensor<!tf_type.variant<tensor<3xf32>>>, tensor<i32>, tensor<1xi32>) -> tensor<3xf32>
  return %y : tensor<3xf32>
}
// CHECK: "tf.ZerosLike"
// CHECK: "tf.TensorListSetItem"
// CHECK: "tf.TensorListStack"
