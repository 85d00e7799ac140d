// RUN: gradlower opt %s --split-input-file --verify-diagnostics

func.func @f(%x: tensor<2x3xf32>, %i: tensor<2xi32>) {
  // expected-error @+1 {{the elements do not have the shape [2, 2]}}
  %0 = "tf.Const"() <{value = dense<[[1, 2, 3], [4]]> : tensor<2x2xi32>}> : () -> tensor<2x2xi32>
  return
}

// -----

func.func @f(%x: tensor<2x3xf32>, %i: tensor<2xi32>) {
  // expected-error @+1 {{has 3 bytes, which do not fill}}
  %0 = "tf.Const"() <{value = dense<"0x010203"> : tensor<2xi32>}> : () -> tensor<2xi32>
  return
}

// -----

func.func @f(%x: tensor<2x3xf32>, %i: tensor<2xi32>) {
  // expected-error @+1 {{does not fit in i8}}
  %0 = "tf.Const"() <{value = dense<300> : tensor<i8>}> : () -> tensor<i8>
  return
}

// -----

func.func @f(%x: tensor<2x3xf32>, %i: tensor<2xi32>) {
  // expected-error @+1 {{may fill 512 MB}}
  %0 = "tf.Const"() <{value = dense<1.0> : tensor<100000x100000xf32>}> : () -> tensor<100000x100000xf32>
  return
}

// -----

func.func @f(%x: tensor<2x3xf32>, %i: tensor<2xi32>) {
  // expected-error @+1 {{needs a static shape}}
  %0 = "tf.Const"() <{value = dense<1.0> : tensor<?xf32>}> : () -> tensor<?xf32>
  return
}

// -----

func.func @f(%x: tensor<2x3xf32>, %i: tensor<2xi32>) {
  // expected-error @+1 {{'%nowhere' is not defined}}
  %0 = "tf.Exp"(%nowhere) : (tensor<2x3xf32>) -> tensor<2x3xf32>
  return
}

// -----

func.func @f(%x: tensor<2x3xf32>, %i: tensor<2xi32>) {
  // expected-error @+1 {{expected}}
  %0 = "tf.Exp"(%x : (tensor<2x3xf32>) -> tensor<2x3xf32>
  return
}
