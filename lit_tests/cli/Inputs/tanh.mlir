func.func @f(%y: tensor<2xf32>, %dy: tensor<2xf32>) -> tensor<2xf32> {
  %0 = "tf.TanhGrad"(%y, %dy) : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
  return %0 : tensor<2xf32>
}
