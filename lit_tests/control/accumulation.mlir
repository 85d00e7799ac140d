// RUN: gradlower opt %s --lower-control-flow | filecheck %s

// Adding a list of zeros costs nothing.
// CHECK-LABEL: @main
// CHECK-NEXT:  %[[SUM:.*]] = "tf.AddV2"(%x, %x)
// CHECK-NEXT:  return %[[SUM]]
!list = tensor<!tf_type.variant>
func.func @main(%x: tensor<3x2xf32>) -> tensor<3x2xf32> {
  %any = "tf.Const"() <{value = dense<-1> : tensor<i32>}> : () -> tensor<i32>
  %list = "tf.TensorListFromTensor"(%x, %any) : (tensor<3x2xf32>, tensor<i32>) -> !list
  %zeros = "tf.ZerosLike"(%list) : (!list) -> !list
  %sum = "tf.AddN"(%list, %zeros, %list) : (!list, !list, !list) -> !list
  %all = "tf.TensorListStack"(%sum, %any) : (!list, tensor<i32>) -> tensor<3x2xf32>
  return %all : tensor<3x2xf32>
}
