// RUN: gradlower opt %s --schedule | filecheck %s

// Each large tensor is summed before the next is made.
// CHECK:      "tf.Exp"
// CHECK-NEXT: "tf.L2Loss"
// CHECK-NEXT: "tf.Exp"
// CHECK-NEXT: "tf.L2Loss"
!large = tensor<1000xf32>
func.func @main(%x: !large) -> (tensor<f32>, tensor<f32>, !large) {
  %a = "tf.Exp"(%x) : (!large) -> !large
  %b = "tf.Exp"(%x) : (!large) -> !large
  %c = "tf.L2Loss"(%a) : (!large) -> tensor<f32>
  %d = "tf.L2Loss"(%b) : (!large) -> tensor<f32>
  return %c, %d, %x : tensor<f32>, tensor<f32>, !large
}
