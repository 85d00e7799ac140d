// RUN: gradlower opt %s --simplify | filecheck %s

// CHECK-LABEL: @product
// CHECK-NEXT: "tf.Const"() <{value = dense<0.000000e+00> : tensor<2x3xf32>}>
// CHECK-NEXT: return
func.func @product(%x: tensor<2x0xf32>, %y: tensor<0x3xf32>) -> tensor<2x3xf32> {
  %z = "tf.MatMul"(%x, %y) : (tensor<2x0xf32>, tensor<0x3xf32>) -> tensor<2x3xf32>
  return %z : tensor<2x3xf32>
}
