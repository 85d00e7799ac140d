// RUN: not gradlower compile %s -o %t.mlir 2>&1 | filecheck %s

// CHECK-NOT: 'tf.Lgamma'
// CHECK:     cannot lower 'tf.Polygamma'
// CHECK:     its order must be one whole number from 0 to 8
func.func @main(%x: tensor<3xf32>) -> tensor<3xf32> {
  %order = "tf.Const"() <{value = dense<1.5> : tensor<f32>}> : () -> tensor<f32>
  %0 = "tf.Lgamma"(%x) : (tensor<3xf32>) -> tensor<3xf32>
  %1 = "tf.Polygamma"(%order, %0) : (tensor<f32>, tensor<3xf32>) -> tensor<3xf32>
  return %1 : tensor<3xf32>
}
