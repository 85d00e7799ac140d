// RUN: not gradlower compile %s -o %t.mlir 2>&1 | filecheck %s

// A band of several diagonals is refused.
// CHECK: error: cannot lower 'tf.MatrixDiagPartV3'
// CHECK: 'k' must name one diagonal, not a band; take the diagonals one at a time
func.func @f(%x: tensor<3x3xf32>) -> tensor<3x3xf32> {
  %k = "tf.Const"() <{value = dense<[-1, 1]> : tensor<2xi32>}> : () -> tensor<2xi32>
  %fill = "tf.Const"() <{value = dense<0.0> : tensor<f32>}> : () -> tensor<f32>
  %y = "tf.MatrixDiagPartV3"(%x, %k, %fill) : (tensor<3x3xf32>, tensor<2xi32>, tensor<f32>) -> tensor<3x3xf32>
  return %y : tensor<3x3xf32>
}
