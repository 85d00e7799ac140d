// RUN: gradlower opt %s --legalize-tfl | filecheck %s

// CHECK-LABEL: @half_patches
// CHECK: "tfl.batch_matmul"{{.*}} : (tensor<64x12xf32>, tensor<12x12xf32>)
func.func @half_patches(%x: tensor<1x8x8x4xf32>, %w: tensor<3x3x4x4xf32>) -> tensor<1x8x8x4xf32> {
  %0 = "tf.Conv2D"(%x, %w) <{padding = "SAME", strides = [1, 1, 1, 1]}>
    : (tensor<1x8x8x4xf32>, tensor<3x3x4x4xf32>) -> tensor<1x8x8x4xf32>
  return %0 : tensor<1x8x8x4xf32>
}

// CHECK-LABEL: @planes
// CHECK: "tfl.batch_matmul"{{.*}} : (tensor<9x64xf32>, tensor<9x4xf32>)
func.func @planes(%x: tensor<1x8x8x1xf32>, %w: tensor<3x3x1x4xf32>) -> tensor<1x8x8x4xf32> {
  %0 = "tf.Conv2D"(%x, %w) <{padding = "SAME", strides = [1, 1, 1, 1]}>
    : (tensor<1x8x8x1xf32>, tensor<3x3x1x4xf32>) -> tensor<1x8x8x4xf32>
  return %0 : tensor<1x8x8x4xf32>
}

// CHECK-LABEL: @whole_patches
// CHECK: "tfl.batch_matmul"{{.*}} : (tensor<1x16x36xf32>, tensor<1x36x2xf32>)
func.func @whole_patches(%x: tensor<1x8x8x4xf32>, %w: tensor<3x3x4x2xf32>) -> tensor<1x4x4x2xf32> {
  %0 = "tf.Conv2D"(%x, %w) <{padding = "SAME", strides = [1, 2, 2, 1]}>
    : (tensor<1x8x8x4xf32>, tensor<3x3x4x2xf32>) -> tensor<1x4x4x2xf32>
  return %0 : tensor<1x4x4x2xf32>
}

// CHECK-LABEL: @constant_filter
// CHECK: %[[BIAS:.*]] = "tfl.pseudo_const"{{.*}}dense<[1.000000e+00, 2.000000e+00]>
// CHECK: %[[Y:.*]] = "tfl.conv_2d"(%x, %{{.*}}, %[[BIAS]])
// CHECK-NEXT: return %[[Y]]
func.func @constant_filter(%x: tensor<1x4x4x3xf32>) -> tensor<1x2x2x2xf32> {
  %w = "tf.Const"() <{value = dense<0.5> : tensor<3x3x3x2xf32>}> : () -> tensor<3x3x3x2xf32>
  %b = "tf.Const"() <{value = dense<[1.0, 2.0]> : tensor<2xf32>}> : () -> tensor<2xf32>
  %0 = "tf.Conv2D"(%x, %w) <{padding = "VALID", strides = [1, 1, 1, 1]}>
    : (tensor<1x4x4x3xf32>, tensor<3x3x3x2xf32>) -> tensor<1x2x2x2xf32>
  %1 = "tf.BiasAdd"(%0, %b) : (tensor<1x2x2x2xf32>, tensor<2xf32>) -> tensor<1x2x2x2xf32>
  return %1 : tensor<1x2x2x2xf32>
}

// CHECK-LABEL: @depthwise_input_gradient
// CHECK: "tfl.reverse_v2"
// CHECK: "tfl.depthwise_conv_2d"
func.func @depthwise_input_gradient(%w: tensor<3x3x2x1xf32>, %dy: tensor<1x4x4x2xf32>) -> tensor<1x4x4x2xf32> {
  %sizes = "tf.Const"() <{value = dense<[1, 4, 4, 2]> : tensor<4xi32>}> : () -> tensor<4xi32>
  %0 = "tf.DepthwiseConv2dNativeBackpropInput"(%sizes, %w, %dy) <{padding = "SAME", strides = [1, 1, 1, 1]}>
    : (tensor<4xi32>, tensor<3x3x2x1xf32>, tensor<1x4x4x2xf32>) -> tensor<1x4x4x2xf32>
  return %0 : tensor<1x4x4x2xf32>
}

// CHECK-LABEL: @depthwise_filter_gradient
// CHECK-COUNT-4: "tfl.sum"
func.func @depthwise_filter_gradient(%x: tensor<1x4x4x2xf32>, %dy: tensor<1x3x3x2xf32>) -> tensor<2x2x2x1xf32> {
  %sizes = "tf.Const"() <{value = dense<[2, 2, 2, 1]> : tensor<4xi32>}> : () -> tensor<4xi32>
  %0 = "tf.DepthwiseConv2dNativeBackpropFilter"(%x, %sizes, %dy) <{padding = "VALID", strides = [1, 1, 1, 1]}>
    : (tensor<1x4x4x2xf32>, tensor<4xi32>, tensor<1x3x3x2xf32>) -> tensor<2x2x2x1xf32>
  return %0 : tensor<2x2x2x1xf32>
}
