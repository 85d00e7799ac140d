// RUN: gradlower compile %s -o %t.mlir && filecheck %s < %t.mlir

// Each of four neighbours is one lookup in the pixels of the two bordered 6 x 6 images.
// CHECK-COUNT-4: "tfl.gather"{{.*}}(tensor<72x3xf32>, tensor<2x5x5xi32>)
func.func @main(%x: tensor<2x4x4x3xf32>, %transforms: tensor<1x8xf32>) -> tensor<2x5x5x3xf32> {
  %size = "tf.Const"() <{value = dense<5> : tensor<2xi32>}> : () -> tensor<2xi32>
  %y = "tf.ImageProjectiveTransformV2"(%x, %transforms, %size) <{interpolation = "BILINEAR"}>
    : (tensor<2x4x4x3xf32>, tensor<1x8xf32>, tensor<2xi32>) -> tensor<2x5x5x3xf32>
  return %y : tensor<2x5x5x3xf32>
}
