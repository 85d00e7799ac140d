// RUN: gradlower grad %s | filecheck %s

// The gradient of a declared op is that of its formula.
// CHECK-LABEL: @adjoint
// CHECK: "tf.Transpose"
// CHECK-NEXT: "tf.Conj"
// CHECK-NEXT: return
func.func @adjoint(%x: tensor<2x3xcomplex<f32>>) -> tensor<3x2xcomplex<f32>> {
  %p = "tf.Const"() <{value = dense<[1, 0]> : tensor<2xi32>}> : () -> tensor<2xi32>
  %0 = "tf.ConjugateTranspose"(%x, %p) : (tensor<2x3xcomplex<f32>>, tensor<2xi32>) -> tensor<3x2xcomplex<f32>>
  %1 = "tf.Snapshot"(%0) : (tensor<3x2xcomplex<f32>>) -> tensor<3x2xcomplex<f32>>
  return %1 : tensor<3x2xcomplex<f32>>
}
