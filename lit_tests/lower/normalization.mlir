// RUN: gradlower opt %s --lower-gradients --simplify | filecheck %s

// With frozen moments, dx is dy times one number for each channel.
// CHECK-LABEL: @frozen
// CHECK: %[[PRECISION:.*]] = "tf.Rsqrt"
// CHECK-NEXT: %[[GAIN:.*]] = "tf.Mul"(%v, %[[PRECISION]])
// CHECK-NEXT: %[[DX:.*]] = "tf.Mul"(%dy, %[[GAIN]])
// CHECK-NEXT: return %[[DX]]
func.func @frozen(%dy: tensor<2x3x3x4xf32>, %x: tensor<2x3x3x4xf32>, %v: tensor<4xf32>) -> tensor<2x3x3x4xf32> {
  %0:5 = "tf.FusedBatchNormGrad"(%dy, %x, %v, %v, %v) <{is_training = false}>
    : (tensor<2x3x3x4xf32>, tensor<2x3x3x4xf32>, tensor<4xf32>, tensor<4xf32>, tensor<4xf32>) -> (tensor<2x3x3x4xf32>, tensor<4xf32>, tensor<4xf32>, tensor<0xf32>, tensor<0xf32>)
  return %0#0 : tensor<2x3x3x4xf32>
}
