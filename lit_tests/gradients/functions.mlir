// RUN: gradlower grad %s | filecheck %s

// The named gradient op takes the forward result.
func.func @f(%x: tensor<3xf32>) -> tensor<3xf32> {
  %y = "tf.Tanh"(%x) : (tensor<3xf32>) -> tensor<3xf32>
  return %y : tensor<3xf32>
}
// CHECK: [[Y:%\w+]] = "tf.Tanh"
// CHECK-NEXT: "tf.TanhGrad"([[Y]],
