// RUN: gradlower grad %s | filecheck %s

// Each of four neighbours gets its share of dy.
// CHECK-COUNT-4: "tf.{{ScatterNd|UnsortedSegmentSum}}"
func.func @main(%x: tensor<2x4x4x3xf32>, %transforms: tensor<1x8xf32>) -> tensor<2x5x5x3xf32> {
  %size = "tf.Const"() <{value = dense<5> : tensor<2xi32>}> : () -> tensor<2xi32>
  %y = "tf.ImageProjectiveTransformV2"(%x, %transforms, %size) <{interpolation = "BILINEAR"}>
    : (tensor<2x4x4x3xf32>, tensor<1x8xf32>, tensor<2xi32>) -> tensor<2x5x5x3xf32>
  return %y : tensor<2x5x5x3xf32>
}
