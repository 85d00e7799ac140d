// RUN: gradlower compile %s -o %t.mlir && filecheck %s < %t.mlir

// x[:, -1]
// CHECK: "tfl.slice"(%x,{{.*}} -> tensor<?x1x3xf32>
// CHECK: "tfl.reshape"
func.func @last_step(%x: tensor<?x5x3xf32>) -> tensor<?x3xf32> {
  %begin = "tf.Const"() <{value = dense<[0, -1]> : tensor<2xi32>}> : () -> tensor<2xi32>
  %ones = "tf.Const"() <{value = dense<1> : tensor<2xi32>}> : () -> tensor<2xi32>
  %y = "tf.StridedSlice"(%x, %begin, %ones, %ones) <{begin_mask = 1 : i64, end_mask = 1 : i64, shrink_axis_mask = 2 : i64}> : (tensor<?x5x3xf32>, tensor<2xi32>, tensor<2xi32>, tensor<2xi32>) -> tensor<?x3xf32>
  return %y : tensor<?x3xf32>
}
