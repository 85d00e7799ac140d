// RUN: gradlower compile %s -o %t.mlir && filecheck %s < %t.mlir

// 512 samples are 16 x 32, and the second step makes only the 17 x 16 frequencies that are needed.
// CHECK: "tfl.batch_matmul"{{.*}}(tensor<16x16xf32>, tensor<16x96xf32>)
// CHECK: "tfl.batch_matmul"{{.*}}(tensor<17x32xf32>, tensor<32x48xf32>)
func.func @main(%x: tensor<3x512xf32>) -> tensor<3x257xf32> {
  %length = "tf.Const"() <{value = dense<512> : tensor<1xi32>}> : () -> tensor<1xi32>
  %z = "tf.RFFT"(%x, %length) : (tensor<3x512xf32>, tensor<1xi32>) -> tensor<3x257xcomplex<f32>>
  %y = "tf.ComplexAbs"(%z) : (tensor<3x257xcomplex<f32>>) -> tensor<3x257xf32>
  return %y : tensor<3x257xf32>
}
