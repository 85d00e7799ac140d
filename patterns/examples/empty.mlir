// Tensors without elements, which no sample generator draws.

func.func @empty(%x: tensor<0x3xf32>, %flags: tensor<0x3xi1>) {
  %one = "tf.Const"() <{value = dense<1> : tensor<i32>}> : () -> tensor<i32>
  %swap = "tf.Const"() <{value = dense<[1, 0]> : tensor<2xi32>}> : () -> tensor<2xi32>
  %begin = "tf.Const"() <{value = dense<[0, 1]> : tensor<2xi32>}> : () -> tensor<2xi32>
  %sizes = "tf.Const"() <{value = dense<[0, 2]> : tensor<2xi32>}> : () -> tensor<2xi32>
  %turned = "tf.Const"() <{value = dense<[3, 0]> : tensor<2xi32>}> : () -> tensor<2xi32>
  %matmul = "tf.MatMul"(%x, %x) <{transpose_a = true}> : (tensor<0x3xf32>, tensor<0x3xf32>) -> tensor<3x3xf32>
  %batchmatmul = "tf.BatchMatMul"(%x, %x) <{adj_x = true}> : (tensor<0x3xf32>, tensor<0x3xf32>) -> tensor<3x3xf32>
  %batchmatmulv2 = "tf.BatchMatMulV2"(%x, %x) <{adj_x = true}> : (tensor<0x3xf32>, tensor<0x3xf32>) -> tensor<3x3xf32>
  %batchmatmulv3 = "tf.BatchMatMulV3"(%x, %x) <{adj_x = true}> : (tensor<0x3xf32>, tensor<0x3xf32>) -> tensor<3x3xf32>
  %reshape = "tf.Reshape"(%x, %turned) : (tensor<0x3xf32>, tensor<2xi32>) -> tensor<3x0xf32>
  %concatv2 = "tf.ConcatV2"(%x, %x, %one) : (tensor<0x3xf32>, tensor<0x3xf32>, tensor<i32>) -> tensor<0x6xf32>
  %slice = "tf.Slice"(%x, %begin, %sizes) : (tensor<0x3xf32>, tensor<2xi32>, tensor<2xi32>) -> tensor<0x2xf32>
  %transpose = "tf.Transpose"(%x, %swap) : (tensor<0x3xf32>, tensor<2xi32>) -> tensor<3x0xf32>
  %softmax = "tf.Softmax"(%x) : (tensor<0x3xf32>) -> tensor<0x3xf32>
  %logsoftmax = "tf.LogSoftmax"(%x) : (tensor<0x3xf32>) -> tensor<0x3xf32>
  %sum = "tf.Sum"(%x, %one) : (tensor<0x3xf32>, tensor<i32>) -> tensor<0xf32>
  %prod = "tf.Prod"(%x, %one) : (tensor<0x3xf32>, tensor<i32>) -> tensor<0xf32>
  %max = "tf.Max"(%x, %one) : (tensor<0x3xf32>, tensor<i32>) -> tensor<0xf32>
  %min = "tf.Min"(%x, %one) : (tensor<0x3xf32>, tensor<i32>) -> tensor<0xf32>
  %mean = "tf.Mean"(%x, %one) : (tensor<0x3xf32>, tensor<i32>) -> tensor<0xf32>
  %all = "tf.All"(%flags, %one) : (tensor<0x3xi1>, tensor<i32>) -> tensor<0xi1>
  %any = "tf.Any"(%flags, %one) : (tensor<0x3xi1>, tensor<i32>) -> tensor<0xi1>
  return
}

func.func @empty_part(%x: tensor<0x3xf32>, %y: tensor<2x3xf32>) {
  %axis = "tf.Const"() <{value = dense<0> : tensor<i32>}> : () -> tensor<i32>
  %joined = "tf.ConcatV2"(%x, %y, %axis) : (tensor<0x3xf32>, tensor<2x3xf32>, tensor<i32>) -> tensor<2x3xf32>
  return
}
