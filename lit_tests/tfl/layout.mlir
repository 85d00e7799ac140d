// RUN: gradlower opt %s --legalize-tfl | filecheck %s

// An axis that a slice keeps whole gets -1, which holds for any batch.
// CHECK: %[[SIZE:.*]] = "tfl.pseudo_const"() <{value = dense<[-1, 2]>
// CHECK: "tfl.slice"(%x, %{{.*}}, %[[SIZE]])
func.func @f(%x: tensor<3x4xf32>) -> tensor<3x2xf32> {
  %begin = "tf.Const"() <{value = dense<[0, 1]> : tensor<2xi32>}> : () -> tensor<2xi32>
  %size = "tf.Const"() <{value = dense<[3, 2]> : tensor<2xi32>}> : () -> tensor<2xi32>
  %y = "tf.Slice"(%x, %begin, %size) : (tensor<3x4xf32>, tensor<2xi32>, tensor<2xi32>) -> tensor<3x2xf32>
  return %y : tensor<3x2xf32>
}
