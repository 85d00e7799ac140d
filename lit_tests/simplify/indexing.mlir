// RUN: gradlower compile %s -o %t.mlir && filecheck %s < %t.mlir

// A bias's gradient sums over constant axes, whatever the batch size.
// CHECK-NOT: tfl.shape
// CHECK: dense<0> : tensor<1xi32>
// CHECK: "tfl.sum"(%dy,
// CHECK-NOT: tfl.where
func.func @f(%dy: tensor<?x3xf32>) -> tensor<3xf32> {
  %bias = "tf.Const"() <{value = dense<3> : tensor<1xi32>}> : () -> tensor<1xi32>
  %shape = "tf.Shape"(%dy) : (tensor<?x3xf32>) -> tensor<2xi32>
  %axes:2 = "tf.BroadcastGradientArgs"(%shape, %bias) : (tensor<2xi32>, tensor<1xi32>) -> (tensor<?xi32>, tensor<?xi32>)
  %sum = "tf.Sum"(%dy, %axes#1) <{keep_dims = true}> : (tensor<?x3xf32>, tensor<?xi32>) -> tensor<?x?xf32>
  %y = "tf.Reshape"(%sum, %bias) : (tensor<?x?xf32>, tensor<1xi32>) -> tensor<3xf32>
  return %y : tensor<3xf32>
}
