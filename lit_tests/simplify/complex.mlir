// RUN: gradlower opt %s --simplify | filecheck %s

// CHECK-LABEL: @moved
// CHECK-NOT:   complex
// CHECK:       [[Y:%\w+]] = "tf.Reshape"(%b,
// CHECK-NEXT:  return [[Y]]
func.func @moved(%a: tensor<6xf32>, %b: tensor<6xf32>) -> tensor<2x3xf32> {
  %sizes = "tf.Const"() <{value = dense<[2, 3]> : tensor<2xi32>}> : () -> tensor<2xi32>
  %z = "tf.Complex"(%a, %b) : (tensor<6xf32>, tensor<6xf32>) -> tensor<6xcomplex<f32>>
  %w = "tf.Reshape"(%z, %sizes) : (tensor<6xcomplex<f32>>, tensor<2xi32>) -> tensor<2x3xcomplex<f32>>
  %y = "tf.Imag"(%w) : (tensor<2x3xcomplex<f32>>) -> tensor<2x3xf32>
  return %y : tensor<2x3xf32>
}
