// RUN: gradlower opt %s --lower-gradients --simplify | filecheck %s

// The late tap gets dy only where the early one is less than the maximum.
// CHECK-LABEL: @tie
// CHECK: %[[PEAK:.*]] = "tf.Maximum"(%[[EARLY:[^,]*]],
// CHECK: "tf.Less"(%[[EARLY]], %[[PEAK]])
func.func @tie(%x: tensor<1x1x2x3xf32>, %dy: tensor<1x1x1x3xf32>) -> tensor<1x1x2x3xf32> {
  %0 = "tf.MaxPoolGrad"(%x, %dy, %dy) <{ksize = [1, 1, 2, 1], padding = "VALID", strides = [1, 1, 1, 1]}>
    : (tensor<1x1x2x3xf32>, tensor<1x1x1x3xf32>, tensor<1x1x1x3xf32>) -> tensor<1x1x2x3xf32>
  return %0 : tensor<1x1x2x3xf32>
}

// Padding stays out of the divisor.
// CHECK-LABEL: @divisor
// CHECK: dense<{{.*}}2.000000e+00], [3.000000e+00], [2.000000e+00]
// CHECK: "tf.Div"(%dy,
func.func @divisor(%dy: tensor<1x1x3x2xf32>) -> tensor<1x1x3x2xf32> {
  %sizes = "tf.Const"() <{value = dense<[1, 1, 3, 2]> : tensor<4xi32>}> : () -> tensor<4xi32>
  %0 = "tf.AvgPoolGrad"(%sizes, %dy) <{ksize = [1, 1, 3, 1], padding = "SAME", strides = [1, 1, 1, 1]}>
    : (tensor<4xi32>, tensor<1x1x3x2xf32>) -> tensor<1x1x3x2xf32>
  return %0 : tensor<1x1x3x2xf32>
}
