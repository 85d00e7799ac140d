// A window whose bounds are computed, as in Keras's RandomCrop.
func.func @resized_window(%x: tensor<2x6x7x2xf32>, %begin: tensor<4xi32>) -> tensor<2x3x5x2xf32> {
  %extent = "tf.Const"() <{value = dense<[0, 4, 3, 0]> : tensor<4xi32>}> : () -> tensor<4xi32>
  %strides = "tf.Const"() <{value = dense<1> : tensor<4xi32>}> : () -> tensor<4xi32>
  %size = "tf.Const"() <{value = dense<[3, 5]> : tensor<2xi32>}> : () -> tensor<2xi32>
  %end = "tf.AddV2"(%begin, %extent) : (tensor<4xi32>, tensor<4xi32>) -> tensor<4xi32>
  %window = "tf.StridedSlice"(%x, %begin, %end, %strides) <{begin_mask = 9 : i64, end_mask = 9 : i64}>
    : (tensor<2x6x7x2xf32>, tensor<4xi32>, tensor<4xi32>, tensor<4xi32>) -> tensor<2x?x?x2xf32>
  %y = "tf.ResizeBilinear"(%window, %size) <{half_pixel_centers = true}>
    : (tensor<2x?x?x2xf32>, tensor<2xi32>) -> tensor<2x3x5x2xf32>
  return %y : tensor<2x3x5x2xf32>
}
