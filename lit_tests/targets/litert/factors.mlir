// RUN: gradlower opt %s --legalize-tfl | filecheck %s

// One pass over the large tensor, not three.
// CHECK-LABEL: @factors
// CHECK: "tfl.mul"(%small, {{.*}} -> tensor<8xf32>
// CHECK: %[[PRODUCT:.*]] = "tfl.mul"(%x, {{.*}} -> tensor<64x8xf32>
// CHECK-NEXT: return %[[PRODUCT]]
func.func @factors(%x: tensor<64x8xf32>, %small: tensor<8xf32>) -> tensor<64x8xf32> {
  %c = "tf.Const"() <{value = dense<0.5> : tensor<f32>}> : () -> tensor<f32>
  %0 = "tf.Mul"(%x, %c) : (tensor<64x8xf32>, tensor<f32>) -> tensor<64x8xf32>
  %1 = "tf.Mul"(%small, %0) : (tensor<8xf32>, tensor<64x8xf32>) -> tensor<64x8xf32>
  %2 = "tf.Mul"(%1, %c) : (tensor<64x8xf32>, tensor<f32>) -> tensor<64x8xf32>
  return %2 : tensor<64x8xf32>
}

// Together, these factors would overflow.
// CHECK-LABEL: @extreme_factors
// CHECK: %[[ONCE:.*]] = "tfl.mul"(%x,
// CHECK: "tfl.mul"(%[[ONCE]],
func.func @extreme_factors(%x: tensor<8xf32>) -> tensor<8xf32> {
  %c = "tf.Const"() <{value = dense<1.0e30> : tensor<f32>}> : () -> tensor<f32>
  %0 = "tf.Mul"(%x, %c) : (tensor<8xf32>, tensor<f32>) -> tensor<8xf32>
  %1 = "tf.Mul"(%0, %c) : (tensor<8xf32>, tensor<f32>) -> tensor<8xf32>
  return %1 : tensor<8xf32>
}

// CHECK-LABEL: @sum_of_scaled
// CHECK: %[[SUM:.*]] = "tfl.sum"(%x,
// CHECK: "tfl.neg"
// CHECK-NOT: tensor<64x8xf32>
// CHECK: return
func.func @sum_of_scaled(%x: tensor<64x8xf32>, %small: tensor<8xf32>) -> tensor<8xf32> {
  %rows = "tf.Const"() <{value = dense<0> : tensor<i32>}> : () -> tensor<i32>
  %0 = "tf.Mul"(%x, %small) : (tensor<64x8xf32>, tensor<8xf32>) -> tensor<64x8xf32>
  %1 = "tf.Neg"(%0) : (tensor<64x8xf32>) -> tensor<64x8xf32>
  %2 = "tf.Sum"(%1, %rows) : (tensor<64x8xf32>, tensor<i32>) -> tensor<8xf32>
  return %2 : tensor<8xf32>
}

// CHECK-LABEL: @learning_rate
// CHECK-NEXT: %[[SCALED:.*]] = "tfl.mul"(%dy, %rate)
// CHECK-NEXT: "tfl.batch_matmul"(%x, %[[SCALED]])
func.func @learning_rate(%x: tensor<2x64xf32>, %dy: tensor<2x8xf32>, %rate: tensor<f32>) -> tensor<64x8xf32> {
  %0 = "tf.MatMul"(%x, %dy) <{transpose_a = true}> : (tensor<2x64xf32>, tensor<2x8xf32>) -> tensor<64x8xf32>
  %1 = "tf.Mul"(%rate, %0) : (tensor<f32>, tensor<64x8xf32>) -> tensor<64x8xf32>
  return %1 : tensor<64x8xf32>
}

// CHECK-LABEL: @plus_zero
// CHECK-NEXT: return %x
func.func @plus_zero(%x: tensor<4xf32>) -> tensor<4xf32> {
  %zero = "tf.ZerosLike"(%x) : (tensor<4xf32>) -> tensor<4xf32>
  %0 = "tf.AddV2"(%zero, %x) : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}
