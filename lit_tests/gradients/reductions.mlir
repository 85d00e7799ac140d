// RUN: gradlower grad %s | filecheck %s

// A product needs no division.
func.func @f(%x: tensor<3xf32>) -> tensor<f32> {
  %axis = "tf.Const"() <{value = dense<0> : tensor<i32>}> : () -> tensor<i32>
  %y = "tf.Prod"(%x, %axis) : (tensor<3xf32>, tensor<i32>) -> tensor<f32>
  return %y : tensor<f32>
}
// CHECK: "tf.Cumprod"
// CHECK-NOT: Div
