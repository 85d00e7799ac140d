// RUN: not gradlower compile %s --target micro -o %t.tflite 2>&1 | filecheck %s

// CHECK: empty_result.mlir:6:3: error: cannot lower 'tf.Exp' for micro
// CHECK: 'tfl.exp' cannot give an empty result
func.func @f(%x: tensor<0x3xf32>) -> tensor<0x3xf32> {
  %0 = "tf.Exp"(%x) : (tensor<0x3xf32>) -> tensor<0x3xf32>
  return %0 : tensor<0x3xf32>
}
