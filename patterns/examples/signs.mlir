// Whether each element is -0, as Keras's argmax asks.
func.func @is_negative_zero(%x: tensor<2x3xf32>) -> tensor<2x3xi1> {
  %zero = "tf.Const"() <{value = dense<0.0> : tensor<f32>}> : () -> tensor<f32>
  %no_bits = "tf.Const"() <{value = dense<0> : tensor<i32>}> : () -> tensor<i32>
  %sign_bit = "tf.Const"() <{value = dense<-2147483648> : tensor<i32>}> : () -> tensor<i32>
  %is_zero = "tf.Equal"(%x, %zero) : (tensor<2x3xf32>, tensor<f32>) -> tensor<2x3xi1>
  %bits = "tf.Bitcast"(%x) : (tensor<2x3xf32>) -> tensor<2x3xi32>
  %sign = "tf.BitwiseAnd"(%bits, %sign_bit) : (tensor<2x3xi32>, tensor<i32>) -> tensor<2x3xi32>
  %is_signed = "tf.Less"(%sign, %no_bits) : (tensor<2x3xi32>, tensor<i32>) -> tensor<2x3xi1>
  %both = "tf.LogicalAnd"(%is_zero, %is_signed) : (tensor<2x3xi1>, tensor<2x3xi1>) -> tensor<2x3xi1>
  return %both : tensor<2x3xi1>
}

// The same, after the rule for the sign bit.
func.func private @without_bitwise_and(%x: tensor<2x3xf32>) -> tensor<2x3xi1> {
  %zero = "tf.Const"() <{value = dense<0.0> : tensor<f32>}> : () -> tensor<f32>
  %no_bits = "tf.Const"() <{value = dense<0> : tensor<i32>}> : () -> tensor<i32>
  %sign_bit = "tf.Const"() <{value = dense<-2147483648> : tensor<i32>}> : () -> tensor<i32>
  %is_zero = "tf.Equal"(%x, %zero) : (tensor<2x3xf32>, tensor<f32>) -> tensor<2x3xi1>
  %bits = "tf.Bitcast"(%x) : (tensor<2x3xf32>) -> tensor<2x3xi32>
  %is_negative = "tf.Less"(%bits, %no_bits) : (tensor<2x3xi32>, tensor<i32>) -> tensor<2x3xi1>
  %one = "tf.Cast"(%is_negative) : (tensor<2x3xi1>) -> tensor<2x3xi32>
  %sign = "tf.Mul"(%one, %sign_bit) : (tensor<2x3xi32>, tensor<i32>) -> tensor<2x3xi32>
  %is_signed = "tf.Less"(%sign, %no_bits) : (tensor<2x3xi32>, tensor<i32>) -> tensor<2x3xi1>
  %both = "tf.LogicalAnd"(%is_zero, %is_signed) : (tensor<2x3xi1>, tensor<2x3xi1>) -> tensor<2x3xi1>
  return %both : tensor<2x3xi1>
}
