// RUN: gradlower opt %s --add-in-blocks --convert-to-tfl --check-tf-ops-gone --avoid-litert-traps \
// RUN:   --protect-shared-buffers | filecheck %s

// A long sum is added in blocks.
// CHECK-LABEL: @long_sum
// CHECK:       "tfl.reshape"(%x
// CHECK:       "tfl.sum"
// CHECK:       "tfl.sum"
func.func @long_sum(%x: tensor<8192xf32>) -> tensor<f32> {
  %axis = "tf.Const"() <{value = dense<0> : tensor<1xi32>}> : () -> tensor<1xi32>
  %0 = "tf.Sum"(%x, %axis) : (tensor<8192xf32>, tensor<1xi32>) -> tensor<f32>
  return %0 : tensor<f32>
}

// An op that takes a variable's value twice gets a copy.
// CHECK-LABEL: @square
// CHECK:       %[[W:.*]] = "tfl.read_variable"
// CHECK:       %[[COPY:.*]] = "tfl.reshape"(%[[W]],
// CHECK-NEXT:  "tfl.mul"(%[[COPY]], %[[COPY]])
!handle = tensor<!tf_type.resource<tensor<2xf32>>>
func.func @square() -> tensor<2xf32> {
  %v = "tf.VarHandleOp"() <{shared_name = "w"}> : () -> !handle
  %w = "tf.ReadVariableOp"(%v) : (!handle) -> tensor<2xf32>
  %0 = "tf.Mul"(%w, %w) : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
  return %0 : tensor<2xf32>
}

// The product may write over a view of the sum, which is a result too.
// CHECK-LABEL: @shared_buffer
// CHECK:       %[[VIEW:.*]] = "tfl.reshape"
// CHECK-NEXT:  %[[OWN:.*]] = "tfl.maximum"(%[[VIEW]], %[[VIEW]])
// CHECK-NEXT:  "tfl.mul"(%[[OWN]], %y)
func.func @shared_buffer(%x: tensor<2x2xf32>, %y: tensor<4xf32>) -> (tensor<2x2xf32>, tensor<4xf32>) {
  %flat = "tf.Const"() <{value = dense<4> : tensor<1xi32>}> : () -> tensor<1xi32>
  %0 = "tf.Exp"(%x) : (tensor<2x2xf32>) -> tensor<2x2xf32>
  %sum = "tf.AddV2"(%0, %x) : (tensor<2x2xf32>, tensor<2x2xf32>) -> tensor<2x2xf32>
  %view = "tf.Reshape"(%sum, %flat) : (tensor<2x2xf32>, tensor<1xi32>) -> tensor<4xf32>
  %1 = "tf.Mul"(%view, %y) : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  return %sum, %1 : tensor<2x2xf32>, tensor<4xf32>
}
