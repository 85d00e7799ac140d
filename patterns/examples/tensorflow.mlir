// `gradlower check` takes ops from these programs, where no sample generator or rule makes them.

func.func @without_operands() {
  %c = "tf.Const"() <{value = dense<[1.5, -2.0]> : tensor<2xf32>}> : () -> tensor<2xf32>
  %v = "tf.VarHandleOp"() <{shared_name = "v"}> : () -> tensor<!tf_type.resource<tensor<2xf32>>>
  "tf.NoOp"() : () -> ()
  return
}

func.func @range_of_floats(%start: tensor<f32>, %delta: tensor<f32>) {
  %limit = "tf.Const"() <{value = dense<3.0> : tensor<f32>}> : () -> tensor<f32>
  %y = "tf.Range"(%start, %limit, %delta) : (tensor<f32>, tensor<f32>, tensor<f32>) -> tensor<?xf32>
  return
}

func.func @blocks_channels_first(%x: tensor<2x4x2x6xf32>) {
  %deep = "tf.SpaceToDepth"(%x) <{block_size = 2, data_format = "NCHW"}> : (tensor<2x4x2x6xf32>) -> tensor<2x16x1x3xf32>
  %wide = "tf.DepthToSpace"(%x) <{block_size = 2, data_format = "NCHW"}> : (tensor<2x4x2x6xf32>) -> tensor<2x1x4x12xf32>
  return
}

func.func @indices_of_no_numbers(%x: tensor<2x3xf32>, %indices: tensor<2x0xi32>) {
  %y = "tf.GatherNd"(%x, %indices) : (tensor<2x3xf32>, tensor<2x0xi32>) -> tensor<2x2x3xf32>
  return
}

func.func @gradients_of_a_broadcast(%x: tensor<2x1x3xf32>, %y: tensor<4x1xf32>, %dz: tensor<2x4x3xf32>) {
  %x_shape = "tf.Shape"(%x) : (tensor<2x1x3xf32>) -> tensor<3xi32>
  %y_shape = "tf.Shape"(%y) : (tensor<4x1xf32>) -> tensor<2xi32>
  %x_axes, %y_axes = "tf.BroadcastGradientArgs"(%x_shape, %y_shape) : (tensor<3xi32>, tensor<2xi32>) -> (tensor<?xi32>, tensor<?xi32>)
  %x_sum = "tf.Sum"(%dz, %x_axes) : (tensor<2x4x3xf32>, tensor<?xi32>) -> tensor<*xf32>
  %y_sum = "tf.Sum"(%dz, %y_axes) : (tensor<2x4x3xf32>, tensor<?xi32>) -> tensor<*xf32>
  %x_kept = "tf.Sum"(%dz, %x_axes) <{keep_dims = true}> : (tensor<2x4x3xf32>, tensor<?xi32>) -> tensor<*xf32>
  %y_kept = "tf.Sum"(%dz, %y_axes) <{keep_dims = true}> : (tensor<2x4x3xf32>, tensor<?xi32>) -> tensor<*xf32>
  %dx = "tf.Reshape"(%x_sum, %x_shape) : (tensor<*xf32>, tensor<3xi32>) -> tensor<2x1x3xf32>
  %dy = "tf.Reshape"(%y_sum, %y_shape) : (tensor<*xf32>, tensor<2xi32>) -> tensor<4x1xf32>
  return
}

func.func @strided_slice_of_five_axes(%x: tensor<2x3x2x4x3xf32>) {
  %begin = "tf.Const"() <{value = dense<[0, 2, 1, 0, 0]> : tensor<5xi32>}> : () -> tensor<5xi32>
  %end = "tf.Const"() <{value = dense<[2, 0, 2, 4, 3]> : tensor<5xi32>}> : () -> tensor<5xi32>
  %strides = "tf.Const"() <{value = dense<[1, -1, 1, 3, 2]> : tensor<5xi32>}> : () -> tensor<5xi32>
  %y = "tf.StridedSlice"(%x, %begin, %end, %strides) : (tensor<2x3x2x4x3xf32>, tensor<5xi32>, tensor<5xi32>, tensor<5xi32>) -> tensor<2x2x1x2x2xf32>
  return
}

func.func @update_of_a_slice(%x: tensor<3x4xf32>, %update: tensor<2x2xf32>, %corner: tensor<2xi32>) {
  %y = "tf.XlaDynamicUpdateSlice"(%x, %update, %corner) : (tensor<3x4xf32>, tensor<2x2xf32>, tensor<2xi32>) -> tensor<3x4xf32>
  return
}

func.func @random_streams() {
  %shape = "tf.Const"() <{value = dense<[2, 3]> : tensor<2xi32>}> : () -> tensor<2xi32>
  %low = "tf.Const"() <{value = dense<-2> : tensor<i32>}> : () -> tensor<i32>
  %high = "tf.Const"() <{value = dense<9> : tensor<i32>}> : () -> tensor<i32>
  %algorithm = "tf.StatelessRandomGetAlg"() : () -> tensor<i32>
  %a = "tf.RandomUniform"(%shape) <{seed = 1, seed2 = 2}> : (tensor<2xi32>) -> tensor<2x3xf32>
  %b = "tf.RandomStandardNormal"(%shape) <{seed = 1, seed2 = 3}> : (tensor<2xi32>) -> tensor<2x3xf32>
  %c = "tf.RandomUniformInt"(%shape, %low, %high) <{seed = 1, seed2 = 4}> : (tensor<2xi32>, tensor<i32>, tensor<i32>) -> tensor<2x3xi32>
  return
}

func.func @scatter_of_nothing(%indices: tensor<0x1xi32>, %updates: tensor<0x2xf32>) {
  %sizes = "tf.Const"() <{value = dense<[3, 2]> : tensor<2xi32>}> : () -> tensor<2xi32>
  %y = "tf.ScatterNd"(%indices, %updates, %sizes) : (tensor<0x1xi32>, tensor<0x2xf32>, tensor<2xi32>) -> tensor<3x2xf32>
  return
}

func.func @reductions_of_nothing(%x: tensor<0x3xf32>) {
  %axis = "tf.Const"() <{value = dense<0> : tensor<i32>}> : () -> tensor<i32>
  %sum = "tf.Sum"(%x, %axis) : (tensor<0x3xf32>, tensor<i32>) -> tensor<3xf32>
  %product = "tf.Prod"(%x, %axis) : (tensor<0x3xf32>, tensor<i32>) -> tensor<3xf32>
  return
}

func.func @concat_of_many(%a: tensor<1x2xf32>, %b: tensor<1x2xf32>, %c: tensor<1x2xf32>) {
  %axis = "tf.Const"() <{value = dense<0> : tensor<i32>}> : () -> tensor<i32>
  %y = "tf.ConcatV2"(%a, %b, %c, %b, %a, %a, %c, %c, %b, %b, %c, %a, %axis) : (tensor<1x2xf32>, tensor<1x2xf32>, tensor<1x2xf32>, tensor<1x2xf32>, tensor<1x2xf32>, tensor<1x2xf32>, tensor<1x2xf32>, tensor<1x2xf32>, tensor<1x2xf32>, tensor<1x2xf32>, tensor<1x2xf32>, tensor<1x2xf32>, tensor<i32>) -> tensor<12x2xf32>
  return
}

func.func @bitcast_to_same_type(%x: tensor<3xf32>) {
  %y = "tf.Bitcast"(%x) : (tensor<3xf32>) -> tensor<3xf32>
  return
}

func.func @bitcast_and_back(%x: tensor<3xf32>) {
  %bits = "tf.Bitcast"(%x) : (tensor<3xf32>) -> tensor<3xi32>
  %y = "tf.Bitcast"(%bits) : (tensor<3xi32>) -> tensor<3xf32>
  return
}

func.func @cast_through_unsigned(%x: tensor<3xi32>) {
  %unsigned = "tf.Cast"(%x) : (tensor<3xi32>) -> tensor<3xui64>
  %y = "tf.Cast"(%unsigned) : (tensor<3xui64>) -> tensor<3xi64>
  return
}

func.func @assertion(%condition: tensor<i1>, %detail: tensor<2xf32>) {
  "tf.Assert"(%condition, %detail) : (tensor<i1>, tensor<2xf32>) -> ()
  return
}

func.func @products_of_two_steps(%x: tensor<2x3xf32>, %y: tensor<2x4xf32>, %u: tensor<1x3xf32>, %v: tensor<1x4xf32>) {
  %first = "tf.BatchMatMulV2"(%x, %y) <{adj_x = true}> : (tensor<2x3xf32>, tensor<2x4xf32>) -> tensor<3x4xf32>
  %second = "tf.BatchMatMulV2"(%u, %v) <{adj_x = true}> : (tensor<1x3xf32>, tensor<1x4xf32>) -> tensor<3x4xf32>
  %sum = "tf.AddV2"(%first, %second) : (tensor<3x4xf32>, tensor<3x4xf32>) -> tensor<3x4xf32>
  return
}

func.func @cast_of_sizes(%x: tensor<2x3xf32>) {
  %sizes = "tf.Shape"(%x) : (tensor<2x3xf32>) -> tensor<2xi32>
  %y = "tf.Cast"(%sizes) : (tensor<2xi32>) -> tensor<2xf32>
  return
}
