// Batch norm after each kind of layer, with constants as `freeze` leaves them.
func.func @convolution(%x: tensor<1x3x3x2xf32>) -> tensor<1x3x3x2xf32> {
  %w = "tf.Const"() <{value = dense<[[[[-1.75, 1.5], [1.25, 0.75]]], [[[0.75, 0.25], [0.25, 0.25]]]]> : tensor<2x1x2x2xf32>}> : () -> tensor<2x1x2x2xf32>
  %y = "tf.Conv2D"(%x, %w) <{padding = "SAME", strides = [1, 1, 1, 1]}>
    : (tensor<1x3x3x2xf32>, tensor<2x1x2x2xf32>) -> tensor<1x3x3x2xf32>
  %bias = "tf.Const"() <{value = dense<[1.5, 1.25]> : tensor<2xf32>}> : () -> tensor<2xf32>
  %gain = "tf.Const"() <{value = dense<[0.75, -1.75]> : tensor<2xf32>}> : () -> tensor<2xf32>
  %offset = "tf.Const"() <{value = dense<[1.0, -1.75]> : tensor<2xf32>}> : () -> tensor<2xf32>
  %biased = "tf.AddV2"(%y, %bias) : (tensor<1x3x3x2xf32>, tensor<2xf32>) -> tensor<1x3x3x2xf32>
  %scaled = "tf.Mul"(%biased, %gain) : (tensor<1x3x3x2xf32>, tensor<2xf32>) -> tensor<1x3x3x2xf32>
  %normal = "tf.AddV2"(%scaled, %offset) : (tensor<1x3x3x2xf32>, tensor<2xf32>) -> tensor<1x3x3x2xf32>
  return %normal : tensor<1x3x3x2xf32>
}

// With a multiplier.
func.func @depthwise(%x: tensor<1x3x3x1xf32>) -> tensor<1x3x3x2xf32> {
  %w = "tf.Const"() <{value = dense<[[[[-1.75, 1.5]]], [[[-1.75, 0.5]]]]> : tensor<2x1x1x2xf32>}> : () -> tensor<2x1x1x2xf32>
  %y = "tf.DepthwiseConv2dNative"(%x, %w) <{padding = "SAME", strides = [1, 1, 1, 1]}>
    : (tensor<1x3x3x1xf32>, tensor<2x1x1x2xf32>) -> tensor<1x3x3x2xf32>
  %bias = "tf.Const"() <{value = dense<[-0.25, -0.75]> : tensor<2xf32>}> : () -> tensor<2xf32>
  %gain = "tf.Const"() <{value = dense<[-1.0, -0.25]> : tensor<2xf32>}> : () -> tensor<2xf32>
  %offset = "tf.Const"() <{value = dense<[0.25, 1.5]> : tensor<2xf32>}> : () -> tensor<2xf32>
  %biased = "tf.AddV2"(%y, %bias) : (tensor<1x3x3x2xf32>, tensor<2xf32>) -> tensor<1x3x3x2xf32>
  %scaled = "tf.Mul"(%biased, %gain) : (tensor<1x3x3x2xf32>, tensor<2xf32>) -> tensor<1x3x3x2xf32>
  %normal = "tf.AddV2"(%scaled, %offset) : (tensor<1x3x3x2xf32>, tensor<2xf32>) -> tensor<1x3x3x2xf32>
  return %normal : tensor<1x3x3x2xf32>
}

// The channels are the filter's last axis but one.
func.func @transposed(%x: tensor<1x3x3x3xf32>) -> tensor<1x3x3x2xf32> {
  %w = "tf.Const"() <{value = dense<[[[[0.75, 1.25, 1.75], [-1.0, 1.0, -2.0]]], [[[1.75, 2.0, 1.0], [1.5, -2.0, -1.5]]]]> : tensor<2x1x2x3xf32>}> : () -> tensor<2x1x2x3xf32>
  %sizes = "tf.Const"() <{value = dense<[1, 3, 3, 2]> : tensor<4xi32>}> : () -> tensor<4xi32>
  %y = "tf.Conv2DBackpropInput"(%sizes, %w, %x) <{padding = "SAME", strides = [1, 1, 1, 1]}>
    : (tensor<4xi32>, tensor<2x1x2x3xf32>, tensor<1x3x3x3xf32>) -> tensor<1x3x3x2xf32>
  %bias = "tf.Const"() <{value = dense<[1.0, 1.0]> : tensor<2xf32>}> : () -> tensor<2xf32>
  %gain = "tf.Const"() <{value = dense<[0.25, -2.0]> : tensor<2xf32>}> : () -> tensor<2xf32>
  %offset = "tf.Const"() <{value = dense<[-1.5, -1.25]> : tensor<2xf32>}> : () -> tensor<2xf32>
  %biased = "tf.AddV2"(%y, %bias) : (tensor<1x3x3x2xf32>, tensor<2xf32>) -> tensor<1x3x3x2xf32>
  %scaled = "tf.Mul"(%biased, %gain) : (tensor<1x3x3x2xf32>, tensor<2xf32>) -> tensor<1x3x3x2xf32>
  %normal = "tf.AddV2"(%scaled, %offset) : (tensor<1x3x3x2xf32>, tensor<2xf32>) -> tensor<1x3x3x2xf32>
  return %normal : tensor<1x3x3x2xf32>
}

// A dense layer.
func.func @product(%x: tensor<3x3xf32>) -> tensor<3x2xf32> {
  %w = "tf.Const"() <{value = dense<[[-1.5, 1.25], [-1.25, -0.75], [1.75, 1.0]]> : tensor<3x2xf32>}> : () -> tensor<3x2xf32>
  %y = "tf.BatchMatMulV2"(%x, %w) : (tensor<3x3xf32>, tensor<3x2xf32>) -> tensor<3x2xf32>
  %bias = "tf.Const"() <{value = dense<[-0.25, 0.25]> : tensor<2xf32>}> : () -> tensor<2xf32>
  %gain = "tf.Const"() <{value = dense<[-1.0, -1.75]> : tensor<2xf32>}> : () -> tensor<2xf32>
  %offset = "tf.Const"() <{value = dense<[-1.75, -2.0]> : tensor<2xf32>}> : () -> tensor<2xf32>
  %biased = "tf.AddV2"(%y, %bias) : (tensor<3x2xf32>, tensor<2xf32>) -> tensor<3x2xf32>
  %scaled = "tf.Mul"(%biased, %gain) : (tensor<3x2xf32>, tensor<2xf32>) -> tensor<3x2xf32>
  %normal = "tf.AddV2"(%scaled, %offset) : (tensor<3x2xf32>, tensor<2xf32>) -> tensor<3x2xf32>
  return %normal : tensor<3x2xf32>
}

// Padding along each axis in turn.
func.func @margins(%x: tensor<1x3x3x2xf32>) -> tensor<1x3x3x2xf32> {
  %across = "tf.Const"() <{value = dense<[[0, 0], [0, 0], [1, 1], [0, 0]]> : tensor<4x2xi32>}> : () -> tensor<4x2xi32>
  %down = "tf.Const"() <{value = dense<[[0, 0], [0, 1], [0, 0], [0, 0]]> : tensor<4x2xi32>}> : () -> tensor<4x2xi32>
  %w = "tf.Const"() <{value = dense<[[[[1.5], [-0.75]], [[1.25], [-0.5]], [[1.75], [-1.0]]], [[[2.0], [1.75]], [[1.5], [-0.5]], [[1.75], [0.25]]]]> : tensor<2x3x2x1xf32>}> : () -> tensor<2x3x2x1xf32>
  %wide = "tf.Pad"(%x, %across) : (tensor<1x3x3x2xf32>, tensor<4x2xi32>) -> tensor<1x3x5x2xf32>
  %tall = "tf.Pad"(%wide, %down) : (tensor<1x3x5x2xf32>, tensor<4x2xi32>) -> tensor<1x4x5x2xf32>
  %both = "tf.Const"() <{value = dense<[[0, 0], [0, 1], [1, 1], [0, 0]]> : tensor<4x2xi32>}> : () -> tensor<4x2xi32>
  %framed = "tf.Pad"(%x, %both) : (tensor<1x3x3x2xf32>, tensor<4x2xi32>) -> tensor<1x4x5x2xf32>
  %first = "tf.Conv2D"(%tall, %w) <{padding = "VALID", strides = [1, 1, 1, 1]}>
    : (tensor<1x4x5x2xf32>, tensor<2x3x2x1xf32>) -> tensor<1x3x3x1xf32>
  %second = "tf.Conv2D"(%framed, %w) <{padding = "VALID", strides = [1, 1, 1, 1]}>
    : (tensor<1x4x5x2xf32>, tensor<2x3x2x1xf32>) -> tensor<1x3x3x1xf32>
  %third = "tf.DepthwiseConv2dNative"(%framed, %w) <{padding = "VALID", strides = [1, 1, 1, 1]}>
    : (tensor<1x4x5x2xf32>, tensor<2x3x2x1xf32>) -> tensor<1x3x3x2xf32>
  %two = "tf.Sub"(%first, %second) : (tensor<1x3x3x1xf32>, tensor<1x3x3x1xf32>) -> tensor<1x3x3x1xf32>
  %y = "tf.Sub"(%two, %third) : (tensor<1x3x3x1xf32>, tensor<1x3x3x2xf32>) -> tensor<1x3x3x2xf32>
  return %y : tensor<1x3x3x2xf32>
}

// Adapters beside a layer.
func.func @convolution_with_adapters(%x: tensor<1x3x3x2xf32>) -> tensor<1x3x3x2xf32> {
  %w = "tf.Const"() <{value = dense<[[[[2.0, 0.5], [1.75, 2.0]]], [[[-0.25, -0.75], [-1.5, 0.25]]]]> : tensor<2x1x2x2xf32>}> : () -> tensor<2x1x2x2xf32>
  %a = "tf.Const"() <{value = dense<[[[[0.5], [1.0]]], [[[-0.25], [1.0]]]]> : tensor<2x1x2x1xf32>}> : () -> tensor<2x1x2x1xf32>
  %b = "tf.Const"() <{value = dense<[[[[-1.25, -2.0]]]]> : tensor<1x1x1x2xf32>}> : () -> tensor<1x1x1x2xf32>
  %main = "tf.Conv2D"(%x, %w) <{padding = "SAME", strides = [1, 1, 1, 1]}>
    : (tensor<1x3x3x2xf32>, tensor<2x1x2x2xf32>) -> tensor<1x3x3x2xf32>
  %thin = "tf.Conv2D"(%x, %a) <{padding = "SAME", strides = [1, 1, 1, 1]}>
    : (tensor<1x3x3x2xf32>, tensor<2x1x2x1xf32>) -> tensor<1x3x3x1xf32>
  %side = "tf.Conv2D"(%thin, %b) <{padding = "VALID", strides = [1, 1, 1, 1]}>
    : (tensor<1x3x3x1xf32>, tensor<1x1x1x2xf32>) -> tensor<1x3x3x2xf32>
  %y = "tf.AddV2"(%main, %side) : (tensor<1x3x3x2xf32>, tensor<1x3x3x2xf32>) -> tensor<1x3x3x2xf32>
  return %y : tensor<1x3x3x2xf32>
}

// The same for a dense layer.
func.func @product_with_adapters(%x: tensor<3x3xf32>) -> tensor<3x2xf32> {
  %w = "tf.Const"() <{value = dense<[[-1.75, 1.75], [-1.0, -1.0], [-1.0, 1.25]]> : tensor<3x2xf32>}> : () -> tensor<3x2xf32>
  %a = "tf.Const"() <{value = dense<[[1.5], [-1.5], [-2.0]]> : tensor<3x1xf32>}> : () -> tensor<3x1xf32>
  %b = "tf.Const"() <{value = dense<[[0.5, 1.5]]> : tensor<1x2xf32>}> : () -> tensor<1x2xf32>
  %main = "tf.BatchMatMulV2"(%x, %w) : (tensor<3x3xf32>, tensor<3x2xf32>) -> tensor<3x2xf32>
  %thin = "tf.BatchMatMulV2"(%x, %a) : (tensor<3x3xf32>, tensor<3x1xf32>) -> tensor<3x1xf32>
  %side = "tf.BatchMatMulV2"(%thin, %b) : (tensor<3x1xf32>, tensor<1x2xf32>) -> tensor<3x2xf32>
  %y = "tf.AddV2"(%main, %side) : (tensor<3x2xf32>, tensor<3x2xf32>) -> tensor<3x2xf32>
  return %y : tensor<3x2xf32>
}

// And for an embedding, of places that are in range.
func.func @embedding_with_adapters(%scores: tensor<2x2x3xf32>) -> tensor<2x2x2xf32> {
  %w = "tf.Const"() <{value = dense<[[-1.5, 2.0], [1.75, 0.25], [-0.25, -1.75]]> : tensor<3x2xf32>}> : () -> tensor<3x2xf32>
  %a = "tf.Const"() <{value = dense<[[1.25], [-2.0], [0.75]]> : tensor<3x1xf32>}> : () -> tensor<3x1xf32>
  %b = "tf.Const"() <{value = dense<[[-0.5, -1.0]]> : tensor<1x2xf32>}> : () -> tensor<1x2xf32>
  %axis = "tf.Const"() <{value = dense<0> : tensor<i32>}> : () -> tensor<i32>
  %last = "tf.Const"() <{value = dense<2> : tensor<i32>}> : () -> tensor<i32>
  %rows = "tf.Const"() <{value = dense<[4, 1]> : tensor<2xi32>}> : () -> tensor<2xi32>
  %sizes = "tf.Const"() <{value = dense<[2, 2, 2]> : tensor<3xi32>}> : () -> tensor<3xi32>
  %ids = "tf.ArgMax"(%scores, %last) : (tensor<2x2x3xf32>, tensor<i32>) -> tensor<2x2xi32>
  %main = "tf.GatherV2"(%w, %ids, %axis) : (tensor<3x2xf32>, tensor<2x2xi32>, tensor<i32>) -> tensor<2x2x2xf32>
  %thin = "tf.GatherV2"(%a, %ids, %axis) : (tensor<3x1xf32>, tensor<2x2xi32>, tensor<i32>) -> tensor<2x2x1xf32>
  %flat = "tf.Reshape"(%thin, %rows) : (tensor<2x2x1xf32>, tensor<2xi32>) -> tensor<4x1xf32>
  %wide = "tf.BatchMatMulV2"(%flat, %b) : (tensor<4x1xf32>, tensor<1x2xf32>) -> tensor<4x2xf32>
  %side = "tf.Reshape"(%wide, %sizes) : (tensor<4x2xf32>, tensor<3xi32>) -> tensor<2x2x2xf32>
  %y = "tf.AddV2"(%main, %side) : (tensor<2x2x2xf32>, tensor<2x2x2xf32>) -> tensor<2x2x2xf32>
  return %y : tensor<2x2x2xf32>
}

// Reshapes that keep the channels.
func.func @reshapes(%x: tensor<4x2xf32>, %z: tensor<4x2xf32>) -> tensor<2x2x2xf32> {
  %sizes = "tf.Const"() <{value = dense<[2, 2, 2]> : tensor<3xi32>}> : () -> tensor<3xi32>
  %c = "tf.Const"() <{value = dense<[-2.0, 1.75]> : tensor<2xf32>}> : () -> tensor<2xf32>
  %for_shifted = "tf.Reshape"(%x, %sizes) : (tensor<4x2xf32>, tensor<3xi32>) -> tensor<2x2x2xf32>
  %shifted = "tf.AddV2"(%for_shifted, %c) : (tensor<2x2x2xf32>, tensor<2xf32>) -> tensor<2x2x2xf32>
  %for_scaled = "tf.Reshape"(%x, %sizes) : (tensor<4x2xf32>, tensor<3xi32>) -> tensor<2x2x2xf32>
  %scaled = "tf.Mul"(%for_scaled, %c) : (tensor<2x2x2xf32>, tensor<2xf32>) -> tensor<2x2x2xf32>
  %for_positive = "tf.Reshape"(%x, %sizes) : (tensor<4x2xf32>, tensor<3xi32>) -> tensor<2x2x2xf32>
  %positive = "tf.Relu"(%for_positive) : (tensor<2x2x2xf32>) -> tensor<2x2x2xf32>
  %for_bounded = "tf.Reshape"(%x, %sizes) : (tensor<4x2xf32>, tensor<3xi32>) -> tensor<2x2x2xf32>
  %bounded = "tf.Relu6"(%for_bounded) : (tensor<2x2x2xf32>) -> tensor<2x2x2xf32>
  %left = "tf.Reshape"(%x, %sizes) : (tensor<4x2xf32>, tensor<3xi32>) -> tensor<2x2x2xf32>
  %right = "tf.Reshape"(%z, %sizes) : (tensor<4x2xf32>, tensor<3xi32>) -> tensor<2x2x2xf32>
  %both = "tf.AddV2"(%left, %right) : (tensor<2x2x2xf32>, tensor<2x2x2xf32>) -> tensor<2x2x2xf32>
  %y = "tf.AddN"(%shifted, %scaled, %positive, %bounded, %both)
    : (tensor<2x2x2xf32>, tensor<2x2x2xf32>, tensor<2x2x2xf32>, tensor<2x2x2xf32>, tensor<2x2x2xf32>) -> tensor<2x2x2xf32>
  return %y : tensor<2x2x2xf32>
}
