// RUN: gradlower opt %s --legalize-tfl | filecheck %s

// CHECK: %[[ONES:.*]] = "tfl.pseudo_const"() <{value = dense<1.000000e+00> : tensor<5x1xf32>}>
// CHECK-NEXT: "tfl.mul"(%x, %[[ONES]]) {{.*}} -> tensor<5x3xf32>
func.func @f(%x: tensor<3xf32>) -> tensor<5x3xf32> {
  %shape = "tf.Const"() <{value = dense<[5, 3]> : tensor<2xi32>}> : () -> tensor<2xi32>
  %0 = "tf.BroadcastTo"(%x, %shape) : (tensor<3xf32>, tensor<2xi32>) -> tensor<5x3xf32>
  return %0 : tensor<5x3xf32>
}
