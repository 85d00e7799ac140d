// The filter gradient of a 1x1 convolution, which few samples are.
func.func @filter_gradient(%x: tensor<2x3x2x4xf32>, %dy: tensor<2x3x2x3xf32>) -> tensor<1x1x4x3xf32> {
  %sizes = "tf.Const"() <{value = dense<[1, 1, 4, 3]> : tensor<4xi32>}> : () -> tensor<4xi32>
  %dw = "tf.Conv2DBackpropFilter"(%x, %sizes, %dy) <{padding = "VALID", strides = [1, 1, 1, 1]}>
    : (tensor<2x3x2x4xf32>, tensor<4xi32>, tensor<2x3x2x3xf32>) -> tensor<1x1x4x3xf32>
  return %dw : tensor<1x1x4x3xf32>
}
