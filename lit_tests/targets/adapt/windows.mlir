// RUN: gradlower opt %s --legalize-tfl | filecheck %s

// CHECK-LABEL: @explicit
// CHECK: "tfl.pad"(%x,{{.*}} -> tensor<1x6x5x2xf32>
// CHECK: "tfl.depthwise_conv_2d"{{.*}}padding = "VALID"
func.func @explicit(%x: tensor<1x4x4x2xf32>, %w: tensor<3x3x2x1xf32>) -> tensor<1x4x3x2xf32> {
  %0 = "tf.DepthwiseConv2dNative"(%x, %w) <{explicit_paddings = [0, 0, 2, 0, 0, 1, 0, 0], padding = "EXPLICIT", strides = [1, 1, 1, 1]}>
    : (tensor<1x4x4x2xf32>, tensor<3x3x2x1xf32>) -> tensor<1x4x3x2xf32>
  return %0 : tensor<1x4x3x2xf32>
}
