// RUN: gradlower opt %s --split-input-file --verify-diagnostics

func.func @f(%x: tensor<2x3xf32>, %i: tensor<2xi32>) {
  // expected-error @+1 {{'tf.TanhGrad' takes 2 operands (y, dy), not 1}}
  %0 = "tf.TanhGrad"(%x) : (tensor<2x3xf32>) -> tensor<2x3xf32>
  return
}

// -----

func.func @f(%x: tensor<2x3xf32>, %i: tensor<2xi32>) {
  // expected-error @+1 {{must have one element type, not f32 and i32}}
  %0 = "tf.Mul"(%x, %i) : (tensor<2x3xf32>, tensor<2xi32>) -> tensor<2x3xf32>
  return
}

// -----

func.func @f(%x: tensor<2x3xf32>, %i: tensor<2xi32>) {
  // expected-error @+1 {{takes complex or float elements, not i32}}
  %0 = "tf.Tanh"(%i) : (tensor<2xi32>) -> tensor<2xi32>
  return
}

// -----

func.func @f(%x: tensor<2x3xf32>, %i: tensor<2xi32>) {
  // expected-error @+1 {{operand 'axes' must have int elements, not f32}}
  %0 = "tf.Sum"(%x, %x) : (tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<2x3xf32>
  return
}

// -----

func.func @f(%x: tensor<2x3xf32>, %i: tensor<2xi32>) {
  // expected-error @+1 {{is declared as tensor<3x2xf32> but is tensor<2x3xf32>}}
  %0 = "tf.Exp"(%x) : (tensor<2x3xf32>) -> tensor<3x2xf32>
  return
}

// -----

func.func @f(%x: tensor<2x3xf32>, %i: tensor<2xi32>) {
  // expected-error @+1 {{has 1 result, not 2}}
  %0:2 = "tf.Exp"(%x) : (tensor<2x3xf32>) -> (tensor<2x3xf32>, tensor<2x3xf32>)
  return
}

// -----

func.func @f(%x: tensor<2x3xf32>, %i: tensor<2xi32>) {
  // expected-error @+1 {{sizes 3 and 2 must be equal}}
  %0 = "tf.MatMul"(%x, %x) : (tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<2x3xf32>
  return
}

// -----

func.func @f(%x: tensor<2x3xf32>, %i: tensor<2xi32>) {
  // expected-error @+1 {{has no attribute 'alhpa'; did you mean 'alpha'?}}
  %0 = "tf.LeakyRelu"(%x) <{alhpa = 0.1 : f32}> : (tensor<2x3xf32>) -> tensor<2x3xf32>
  return
}

// -----

func.func @f(%x: tensor<2x3xf32>, %i: tensor<2xi32>) {
  // expected-error @+1 {{attribute 'data_format' must be "NHWC" or "NCHW"}}
  %0 = "tf.BiasAddGrad"(%x) <{data_format = "HW"}> : (tensor<2x3xf32>) -> tensor<3xf32>
  return
}

// -----

func.func @f(%x: tensor<2x3xf32>, %i: tensor<2xi32>) {
  // expected-error @+1 {{needs the attribute 'value'}}
  %0 = "tf.Const"() : () -> tensor<f32>
  return
}

// -----

func.func @f(%x: tensor<2x3xf32>, %i: tensor<2xi32>) {
  // expected-error @+1 {{uses a value before its definition}}
  %0 = "tf.Exp"(%1) : (tensor<2x3xf32>) -> tensor<2x3xf32>
  %1 = "tf.Exp"(%x) : (tensor<2x3xf32>) -> tensor<2x3xf32>
  return
}

// -----

func.func @f(%x: tensor<2x3xf32>, %i: tensor<2xi32>) {
  // expected-error @+1 {{refers to the function 'gone', which is not there}}
  "tf.PartitionedCall"() <{f = @gone}> : () -> ()
  return
}

// -----

func.func @f(%x: tensor<2x3xf32>, %i: tensor<2xi32>) {
  // expected-error @+1 {{'tfl.add' takes 2 operands, not 1}}
  %0 = "tfl.add"(%x) : (tensor<2x3xf32>) -> tensor<2x3xf32>
  return
}

// -----

func.func @f(%x: tensor<2x3xf32>, %i: tensor<2xi32>) {
  // expected-error @+1 {{'tfl.tanh' has a result that is declared as tensor<2xf32>}}
  %0 = "tfl.tanh"(%x) : (tensor<2x3xf32>) -> tensor<2xf32>
  return
}

// -----

func.func @f(%x: tensor<2x3xf32>, %i: tensor<2xi32>) {
  // expected-error @+1 {{attribute 'fused_activation_function' must be}}
  %0 = "tfl.add"(%x, %x) <{fused_activation_function = "GELU"}> : (tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<2x3xf32>
  return
}

// -----

func.func @f(%x: tensor<2xf32>) -> tensor<3xf32> {
  // expected-error @+1 {{gives (tensor<2xf32>), but the function returns (tensor<3xf32>)}}
  return %x : tensor<2xf32>
}

// -----

// expected-error @+1 {{must end with a return}}
func.func @f(%x: tensor<2xf32>) {
  %0 = "tf.Exp"(%x) : (tensor<2xf32>) -> tensor<2xf32>
}
