// RUN: gradlower opt %s --lower-gradients --simplify | filecheck %s

// CHECK-LABEL: @upsampled
// CHECK-COUNT-2: "tf.Sum"
// CHECK-NOT: "tf.BatchMatMulV2"
func.func @upsampled(%dy: tensor<1x4x6x2xf32>) -> tensor<1x2x2x2xf32> {
  %size = "tf.Const"() <{value = dense<[2, 2]> : tensor<2xi32>}> : () -> tensor<2xi32>
  %0 = "tf.ResizeNearestNeighborGrad"(%dy, %size) <{half_pixel_centers = true}>
    : (tensor<1x4x6x2xf32>, tensor<2xi32>) -> tensor<1x2x2x2xf32>
  return %0 : tensor<1x2x2x2xf32>
}

// CHECK-LABEL: @bilinear
// CHECK-COUNT-2: "tf.BatchMatMulV2"
func.func @bilinear(%dy: tensor<1x4x6x2xf32>, %x: tensor<1x3x5x2xf32>) -> tensor<1x3x5x2xf32> {
  %0 = "tf.ResizeBilinearGrad"(%dy, %x) <{align_corners = true}>
    : (tensor<1x4x6x2xf32>, tensor<1x3x5x2xf32>) -> tensor<1x3x5x2xf32>
  return %0 : tensor<1x3x5x2xf32>
}
