// RUN: gradlower compile %s -o %t.mlir && filecheck %s < %t.mlir

// The imaginary part of the product is never computed.
// CHECK-COUNT-2: tfl.mul
// CHECK-NEXT:    tfl.sub
// CHECK-NEXT:    return
func.func @main(%a: tensor<3xf32>, %b: tensor<3xf32>) -> tensor<3xf32> {
  %z = "tf.Complex"(%a, %b) : (tensor<3xf32>, tensor<3xf32>) -> tensor<3xcomplex<f32>>
  %w = "tf.Mul"(%z, %z) : (tensor<3xcomplex<f32>>, tensor<3xcomplex<f32>>) -> tensor<3xcomplex<f32>>
  %y = "tf.Real"(%w) : (tensor<3xcomplex<f32>>) -> tensor<3xf32>
  return %y : tensor<3xf32>
}
