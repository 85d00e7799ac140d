// RUN: gradlower opt %s --simplify | filecheck %s --check-prefixes=CHECK,EXACT
// RUN: gradlower opt %s --simplify --fast-math | filecheck %s --check-prefixes=CHECK,FAST

// CHECK-LABEL: @folds_merges_and_drops
// CHECK-NEXT: %[[SIX:.*]] = "tf.Const"() <{value = dense<6.000000e+00> : tensor<f32>}>
// CHECK-NEXT: %[[M:.*]] = "tf.Mul"(%x, %[[SIX]])
// CHECK-NEXT: return %[[M]], %[[M]]
func.func @folds_merges_and_drops(%x: tensor<2xf32>) -> (tensor<2xf32>, tensor<2xf32>) {
  %three = "tf.Const"() <{value = dense<3.0> : tensor<2xf32>}> : () -> tensor<2xf32>
  %six = "tf.AddV2"(%three, %three) : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
  %dead = "tf.Exp"(%x) : (tensor<2xf32>) -> tensor<2xf32>
  %0 = "tf.Mul"(%x, %six) : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
  %1 = "tf.Mul"(%six, %x) : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
  return %0, %1 : tensor<2xf32>, tensor<2xf32>
}

// CHECK-LABEL: @times_one
// CHECK-NEXT: return %x
func.func @times_one(%x: tensor<2xf32>) -> tensor<2xf32> {
  %one = "tf.Const"() <{value = dense<1.0> : tensor<2xf32>}> : () -> tensor<2xf32>
  %0 = "tf.Mul"(%one, %x) : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
  return %0 : tensor<2xf32>
}

// The unknown size may be 1, and then the product broadcasts.
// CHECK-LABEL: @times_ones_that_may_broadcast
// CHECK: "tf.Mul"
func.func @times_ones_that_may_broadcast(%x: tensor<?xf32>) -> tensor<2xf32> {
  %one = "tf.Const"() <{value = dense<1.0> : tensor<2xf32>}> : () -> tensor<2xf32>
  %0 = "tf.Mul"(%x, %one) : (tensor<?xf32>, tensor<2xf32>) -> tensor<2xf32>
  return %0 : tensor<2xf32>
}

// CHECK-LABEL: @zeros
// EXACT: "tf.AddV2"
// FAST-NOT: "tf.AddV2"
// CHECK: "tf.Mul"
func.func @zeros(%x: tensor<f32>) -> tensor<f32> {
  %zero = "tf.Const"() <{value = dense<0.0> : tensor<f32>}> : () -> tensor<f32>
  %0 = "tf.AddV2"(%x, %zero) : (tensor<f32>, tensor<f32>) -> tensor<f32>
  %1 = "tf.Mul"(%0, %zero) : (tensor<f32>, tensor<f32>) -> tensor<f32>
  return %1 : tensor<f32>
}

// A broadcast is not written out.
// CHECK-LABEL: @large
// CHECK: "tf.BroadcastTo"
func.func @large() -> tensor<1000x1000xf32> {
  %row = "tf.Const"() <{value = dense<2.0> : tensor<f32>}> : () -> tensor<f32>
  %shape = "tf.Const"() <{value = dense<1000> : tensor<2xi32>}> : () -> tensor<2xi32>
  %0 = "tf.BroadcastTo"(%row, %shape) : (tensor<f32>, tensor<2xi32>) -> tensor<1000x1000xf32>
  return %0 : tensor<1000x1000xf32>
}

// Equal constants merge only within a dialect, so that a pattern still finds its own.
// CHECK-LABEL: @constants_of_two_dialects
// CHECK-NEXT: "tfl.pseudo_const"
// CHECK-NEXT: "tf.Const"
func.func @constants_of_two_dialects() -> (tensor<f32>, tensor<f32>) {
  %0 = "tfl.pseudo_const"() <{value = dense<2.0> : tensor<f32>}> : () -> tensor<f32>
  %1 = "tf.Const"() <{value = dense<2.0> : tensor<f32>}> : () -> tensor<f32>
  return %0, %1 : tensor<f32>, tensor<f32>
}
