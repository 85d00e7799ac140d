// RUN: gradlower opt %s --legalize-tfl | filecheck %s

// The kernel gets a bias, which it cannot do without.
// CHECK-LABEL: @depthwise
// CHECK: "tfl.depthwise_conv_2d"{{.*}} : (tensor<1x4x4x2xf32>, tensor<1x3x3x4xf32>, tensor<4xf32>)
func.func @depthwise(%x: tensor<1x4x4x2xf32>, %w: tensor<3x3x2x2xf32>) -> tensor<1x2x2x4xf32> {
  %0 = "tf.DepthwiseConv2dNative"(%x, %w) <{padding = "VALID", strides = [1, 1, 1, 1]}>
    : (tensor<1x4x4x2xf32>, tensor<3x3x2x2xf32>) -> tensor<1x2x2x4xf32>
  return %0 : tensor<1x2x2x4xf32>
}

// Only the builtin takes an image of unknown size.
// CHECK-LABEL: @any_size
// CHECK: "tfl.conv_2d"{{.*}}tensor<4x3x3x2xf32>, tensor<4xf32>)
func.func @any_size(%x: tensor<1x?x?x2xf32>, %w: tensor<3x3x2x4xf32>) -> tensor<1x?x?x4xf32> {
  %0 = "tf.Conv2D"(%x, %w) <{padding = "SAME", strides = [1, 1, 1, 1]}>
    : (tensor<1x?x?x2xf32>, tensor<3x3x2x4xf32>) -> tensor<1x?x?x4xf32>
  return %0 : tensor<1x?x?x4xf32>
}
