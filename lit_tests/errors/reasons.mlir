// The target's own reason comes first, and rules for other cases are left out.
// RUN: not gradlower compile %s --target micro --signature bytes -o %t.tflite 2>&1 | filecheck %s --check-prefix BYTES
// RUN: not gradlower compile %s --target micro --signature rows -o %t.tflite 2>&1 | filecheck %s --check-prefix ROWS

// BYTES: error: cannot lower
// BYTES-NEXT: "tf.Cast"
// BYTES-NEXT: ^
// BYTES-NEXT: note: {{.*}} declined: on micro, {{.*}}u8
// BYTES-NOT: must be known
func.func @bytes(%x: tensor<4xui8>) -> tensor<4xf32> {
  %0 = "tf.Cast"(%x) : (tensor<4xui8>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// Its lowering has a reshape whose result is the only tensor of one size.
// ROWS: error: cannot lower 'tf.StridedSlice' for micro
// ROWS: its bounds must be known at compile time
// ROWS-NOT: error:
func.func @rows(%x: tensor<4x3xf32>, %from: tensor<1xi32>, %to: tensor<1xi32>, %new: tensor<2x3xf32>) -> tensor<4x3xf32> {
  %step = "tf.Const"() <{value = dense<1> : tensor<1xi32>}> : () -> tensor<1xi32>
  %0 = "tf.TensorStridedSliceUpdate"(%x, %from, %to, %step, %new) : (tensor<4x3xf32>, tensor<1xi32>, tensor<1xi32>, tensor<1xi32>, tensor<2x3xf32>) -> tensor<4x3xf32>
  return %0 : tensor<4x3xf32>
}
