// RUN: gradlower opt %s --lower-until-legal | filecheck %s

// A bias's gradient sums over constant axes, whatever the batch size.
// CHECK-NOT: tf.Shape
// CHECK: dense<0> : tensor<1xi32>
// CHECK: "tf.Sum"(%dy,
// CHECK-NOT: tf.Where
func.func @f(%dy: tensor<?x3xf32>) -> tensor<3xf32> {
  %bias = "tf.Const"() <{value = dense<3> : tensor<1xi32>}> : () -> tensor<1xi32>
  %shape = "tf.Shape"(%dy) : (tensor<?x3xf32>) -> tensor<2xi32>
  %axes:2 = "tf.BroadcastGradientArgs"(%shape, %bias) : (tensor<2xi32>, tensor<1xi32>) -> (tensor<?xi32>, tensor<?xi32>)
  %sum = "tf.Sum"(%dy, %axes#1) <{keep_dims = true}> : (tensor<?x3xf32>, tensor<?xi32>) -> tensor<?x?xf32>
  %y = "tf.Reshape"(%sum, %bias) : (tensor<?x?xf32>, tensor<1xi32>) -> tensor<3xf32>
  return %y : tensor<3xf32>
}
