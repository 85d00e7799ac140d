// RUN: gradlower compile %s --target micro -o %t.mlir && filecheck %s < %t.mlir
// RUN: gradlower compile %s -o %t.mlir && filecheck %s --check-prefix NATIVE < %t.mlir

// CHECK: "tfl.mul"(%step,
// CHECK: "tfl.exp"
// NATIVE: "tfl.pow"
func.func @f(%step: tensor<f32>) -> tensor<f32> {
  %beta = "tf.Const"() <{value = dense<0.9> : tensor<f32>}> : () -> tensor<f32>
  %0 = "tf.Pow"(%beta, %step) : (tensor<f32>, tensor<f32>) -> tensor<f32>
  return %0 : tensor<f32>
}
