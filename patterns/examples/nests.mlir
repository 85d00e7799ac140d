// Calls for the rules in targets/c/ that the samples are too small for.

func.func @wide_images(%even: tensor<2x4x8x2xf32>, %spaced: tensor<2x2x8x2xf32>, %dy: tensor<1x5x6x2xf32>) {
  %sizes = "tf.Const"() <{value = dense<[1, 5, 6, 8]> : tensor<4xi32>}> : () -> tensor<4xi32>
  %0 = "tf.Conv2DBackpropInput"(%sizes, %even, %dy) <{strides = [1, 1, 1, 1], padding = "SAME"}>
    : (tensor<4xi32>, tensor<2x4x8x2xf32>, tensor<1x5x6x2xf32>) -> tensor<1x5x6x8xf32>
  %1 = "tf.Conv2DBackpropInput"(%sizes, %spaced, %dy) <{strides = [1, 1, 1, 1], dilations = [1, 2, 3, 1], padding = "SAME"}>
    : (tensor<4xi32>, tensor<2x2x8x2xf32>, tensor<1x5x6x2xf32>) -> tensor<1x5x6x8xf32>
  return
}

func.func @few_of_many(%x: tensor<2x13xf32>) {
  %k = "tf.Const"() <{value = dense<3> : tensor<i32>}> : () -> tensor<i32>
  %0:2 = "tf.TopKV2"(%x, %k) : (tensor<2x13xf32>, tensor<i32>) -> (tensor<2x3xf32>, tensor<2x3xi32>)
  return
}

func.func @one_row(%total: tensor<4x3xf32>, %row: tensor<1x3xf32>, %at: tensor<i32>) {
  %zeros = "tf.Const"() <{value = dense<0.0> : tensor<4x3xf32>}> : () -> tensor<4x3xf32>
  %0 = "nest.scatter"(%zeros, %at, %row) <{strides = [3, 1]}> : (tensor<4x3xf32>, tensor<i32>, tensor<1x3xf32>) -> tensor<4x3xf32>
  %1 = "nest.add"(%total, %0) : (tensor<4x3xf32>, tensor<4x3xf32>) -> tensor<4x3xf32>
  return
}
