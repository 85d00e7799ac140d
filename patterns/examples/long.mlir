// Sums that are long enough for the rules in targets/tflite/, and other calls that a runtime cannot take.

func.func @sums(%x: tensor<3x701xf32>, %row: tensor<2053xf32>, %even: tensor<2x2080xf32>) {
  %first = "tf.Const"() <{value = dense<0> : tensor<i32>}> : () -> tensor<i32>
  %last = "tf.Const"() <{value = dense<1> : tensor<i32>}> : () -> tensor<i32>
  %both = "tf.Const"() <{value = dense<[0, 1]> : tensor<2xi32>}> : () -> tensor<2xi32>
  %0 = "tf.Sum"(%x, %both) : (tensor<3x701xf32>, tensor<2xi32>) -> tensor<f32>
  %1 = "tf.Sum"(%row, %first) : (tensor<2053xf32>, tensor<i32>) -> tensor<f32>
  %2 = "tf.Sum"(%even, %last) : (tensor<2x2080xf32>, tensor<i32>) -> tensor<2xf32>
  %4 = "tf.Mean"(%row, %first) : (tensor<2053xf32>, tensor<i32>) -> tensor<f32>
  %5 = "tf.Softmax"(%row) : (tensor<2053xf32>) -> tensor<2053xf32>
  %6 = "tf.LogSoftmax"(%row) : (tensor<2053xf32>) -> tensor<2053xf32>
  return
}

func.func @products(%x: tensor<2x4099xf32>, %even: tensor<4352x2xf32>, %deep: tensor<2x1x1x1x4099xf32>) {
  %0 = "tf.BatchMatMulV2"(%x, %x) <{adj_y = true}> : (tensor<2x4099xf32>, tensor<2x4099xf32>) -> tensor<2x2xf32>
  %1 = "tf.BatchMatMulV2"(%even, %even) <{adj_x = true}> : (tensor<4352x2xf32>, tensor<4352x2xf32>) -> tensor<2x2xf32>
  %2 = "tf.BatchMatMulV2"(%deep, %x) <{adj_y = true}> : (tensor<2x1x1x1x4099xf32>, tensor<2x4099xf32>) -> tensor<2x1x1x1x2xf32>
  return
}

// Some rules need an unknown size, which a mask gives.
func.func @masked(%x: tensor<4x65xf32>, %mask: tensor<4xi1>) {
  %where = "tf.Where"(%mask) : (tensor<4xi1>) -> tensor<?x1xi64>
  %rows = "tf.GatherNd"(%x, %where) : (tensor<4x65xf32>, tensor<?x1xi64>) -> tensor<?x65xf32>
  %0 = "tf.BatchMatMulV2"(%rows, %rows) <{adj_x = true}> : (tensor<?x65xf32>, tensor<?x65xf32>) -> tensor<65x65xf32>
  %1 = "tf.BatchMatMulV2"(%rows, %x) <{adj_y = true}> : (tensor<?x65xf32>, tensor<4x65xf32>) -> tensor<?x4xf32>
  %first = "tf.Const"() <{value = dense<0> : tensor<i32>}> : () -> tensor<i32>
  %squares = "tf.Square"(%rows) : (tensor<?x65xf32>) -> tensor<?x65xf32>
  %2 = "tf.Sum"(%rows, %first) : (tensor<?x65xf32>, tensor<i32>) -> tensor<65xf32>
  %3 = "tf.Sum"(%squares, %first) : (tensor<?x65xf32>, tensor<i32>) -> tensor<65xf32>
  %4 = "tf.AddV2"(%2, %3) : (tensor<65xf32>, tensor<65xf32>) -> tensor<65xf32>
  return
}

func.func @windows(%deep: tensor<1x1x2x4099xf32>, %by_channel: tensor<1x1x4099x1xf32>, %by_output: tensor<1x1x1x4099xf32>,
                   %image: tensor<1x66x67x1xf32>, %taps: tensor<65x65x1x1xf32>) {
  %sizes = "tf.Const"() <{value = dense<[1, 1, 2, 1]> : tensor<4xi32>}> : () -> tensor<4xi32>
  %0 = "tf.Conv2D"(%deep, %by_channel) <{padding = "VALID", strides = [1, 1, 1, 1]}> : (tensor<1x1x2x4099xf32>, tensor<1x1x4099x1xf32>) -> tensor<1x1x2x1xf32>
  %1 = "tf.Conv2DBackpropInput"(%sizes, %by_output, %deep) <{padding = "VALID", strides = [1, 1, 1, 1]}> : (tensor<4xi32>, tensor<1x1x1x4099xf32>, tensor<1x1x2x4099xf32>) -> tensor<1x1x2x1xf32>
  %2 = "tf.Conv2D"(%image, %taps) <{padding = "VALID", strides = [1, 1, 1, 1]}> : (tensor<1x66x67x1xf32>, tensor<65x65x1x1xf32>) -> tensor<1x2x3x1xf32>
  %3 = "tf.DepthwiseConv2dNative"(%image, %taps) <{padding = "VALID", strides = [1, 1, 1, 1]}> : (tensor<1x66x67x1xf32>, tensor<65x65x1x1xf32>) -> tensor<1x2x3x1xf32>
  return
}

func.func @whole_update(%x: tensor<2x3xf32>, %update: tensor<2x3xf32>) {
  %corner = "tf.Const"() <{value = dense<[1, 0]> : tensor<2xi32>}> : () -> tensor<2xi32>
  %0 = "tf.XlaDynamicUpdateSlice"(%x, %update, %corner) : (tensor<2x3xf32>, tensor<2x3xf32>, tensor<2xi32>) -> tensor<2x3xf32>
  return
}

func.func @pool_of_rows(%x: tensor<1x3x7x2xf32>) {
  %0 = "tf.AvgPool"(%x) <{ksize = [1, 1, 4, 1], padding = "SAME", strides = [1, 2, 3, 1]}> : (tensor<1x3x7x2xf32>) -> tensor<1x2x3x2xf32>
  return
}

func.func @shares(%x: tensor<2x16384xf32>) {
  %both = "tf.Const"() <{value = dense<[0, 1]> : tensor<2xi32>}> : () -> tensor<2xi32>
  %0 = "tf.Sum"(%x, %both) : (tensor<2x16384xf32>, tensor<2xi32>) -> tensor<f32>
  return
}
