// RUN: gradlower opt %s --legalize-tfl | filecheck %s

// CHECK-LABEL: @delegated_forms
// CHECK: "tfl.reduce_max"
// CHECK: "tfl.log"(
// CHECK: "tfl.slice"
// CHECK: dense<1.000000e+00> : tensor<5x1xf32>
// CHECK-NEXT: "tfl.mul"{{.*}} -> tensor<5x3xf32>
func.func @delegated_forms(%x: tensor<2x3xf32>) -> tensor<5x3xf32> {
  %zero = "tf.Const"() <{value = dense<0> : tensor<i32>}> : () -> tensor<i32>
  %shape = "tf.Const"() <{value = dense<[5, 3]> : tensor<2xi32>}> : () -> tensor<2xi32>
  %0 = "tf.LogSoftmax"(%x) : (tensor<2x3xf32>) -> tensor<2x3xf32>
  %1 = "tf.GatherV2"(%0, %zero, %zero) : (tensor<2x3xf32>, tensor<i32>, tensor<i32>) -> tensor<3xf32>
  %2 = "tf.BroadcastTo"(%1, %shape) : (tensor<3xf32>, tensor<2xi32>) -> tensor<5x3xf32>
  return %2 : tensor<5x3xf32>
}
