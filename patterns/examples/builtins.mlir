// `gradlower check` takes ops from these programs, where no sample generator or rule makes them.

func.func @conv_3d(%x: tensor<1x3x4x3x2xf32>, %filter: tensor<2x2x1x2x3xf32>, %bias: tensor<3xf32>) {
  %y = "tfl.conv_3d"(%x, %filter, %bias) <{dilation_d_factor = 1 : i32, dilation_h_factor = 2 : i32, dilation_w_factor = 1 : i32, padding = "SAME", stride_d = 1 : i32, stride_h = 1 : i32, stride_w = 2 : i32}> : (tensor<1x3x4x3x2xf32>, tensor<2x2x1x2x3xf32>, tensor<3xf32>) -> tensor<1x3x4x2x3xf32>
  return
}

func.func @conv_3d_transpose(%filter: tensor<2x2x1x2x3xf32>, %x: tensor<1x3x4x2x3xf32>, %bias: tensor<2xf32>) {
  %sizes = "tfl.pseudo_const"() <{value = dense<[1, 3, 4, 3, 2]> : tensor<5xi32>}> : () -> tensor<5xi32>
  %y = "tfl.conv_3d_transpose"(%sizes, %filter, %x, %bias) <{dilation_d_factor = 1 : i32, dilation_h_factor = 1 : i32, dilation_w_factor = 1 : i32, padding = "SAME", stride_d = 1 : i32, stride_h = 1 : i32, stride_w = 2 : i32}> : (tensor<5xi32>, tensor<2x2x1x2x3xf32>, tensor<1x3x4x2x3xf32>, tensor<2xf32>) -> tensor<1x3x4x3x2xf32>
  return
}

func.func @fully_connected(%x: tensor<2x3xf32>, %sequence: tensor<2x2x3xf32>, %weights: tensor<4x3xf32>, %bias: tensor<4xf32>) {
  %none = "tfl.no_value"() <{value}> : () -> none
  %a = "tfl.fully_connected"(%x, %weights, %bias) : (tensor<2x3xf32>, tensor<4x3xf32>, tensor<4xf32>) -> tensor<2x4xf32>
  %b = "tfl.fully_connected"(%x, %weights, %none) : (tensor<2x3xf32>, tensor<4x3xf32>, none) -> tensor<2x4xf32>
  %c = "tfl.fully_connected"(%sequence, %weights, %none) : (tensor<2x2x3xf32>, tensor<4x3xf32>, none) -> tensor<4x4xf32>
  %d = "tfl.fully_connected"(%x, %weights) : (tensor<2x3xf32>, tensor<4x3xf32>) -> tensor<2x4xf32>
  return
}

func.func @random_streams() {
  %shape = "tfl.pseudo_const"() <{value = dense<[2, 3]> : tensor<2xi32>}> : () -> tensor<2xi32>
  %a = "tfl.random_uniform"(%shape) <{seed = 1, seed2 = 2}> : (tensor<2xi32>) -> tensor<2x3xf32>
  %b = "tfl.random_standard_normal"(%shape) <{seed = 1, seed2 = 3}> : (tensor<2xi32>) -> tensor<2x3xf32>
  return
}

func.func @large_select(%condition: tensor<32x32xi1>, %x: tensor<32xf32>, %y: tensor<f32>) {
  %z = "tfl.select_v2"(%condition, %x, %y) : (tensor<32x32xi1>, tensor<32xf32>, tensor<f32>) -> tensor<32x32xf32>
  return
}

func.func @product_and_bias(%x: tensor<3x2xf32>) {
  %weights = "tfl.pseudo_const"() <{value = dense<[[1.0, -2.0], [0.5, 3.0]]> : tensor<2x2xf32>}> : () -> tensor<2x2xf32>
  %bias = "tfl.pseudo_const"() <{value = dense<[0.25, -1.5]> : tensor<2xf32>}> : () -> tensor<2xf32>
  %plain = "tfl.batch_matmul"(%x, %weights) : (tensor<3x2xf32>, tensor<2x2xf32>) -> tensor<3x2xf32>
  %flipped = "tfl.batch_matmul"(%x, %weights) <{adj_y = true}> : (tensor<3x2xf32>, tensor<2x2xf32>) -> tensor<3x2xf32>
  %a = "tfl.add"(%plain, %bias) : (tensor<3x2xf32>, tensor<2xf32>) -> tensor<3x2xf32>
  %b = "tfl.add"(%flipped, %bias) : (tensor<3x2xf32>, tensor<2xf32>) -> tensor<3x2xf32>
  return
}

func.func @reverse(%x: tensor<2x3x2xf32>) {
  %axes = "tfl.pseudo_const"() <{value = dense<[0, 2]> : tensor<2xi32>}> : () -> tensor<2xi32>
  %y = "tfl.reverse_v2"(%x, %axes) : (tensor<2x3x2xf32>, tensor<2xi32>) -> tensor<2x3x2xf32>
  return
}
