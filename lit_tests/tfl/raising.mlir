// RUN: gradlower opt %s --raise-tfl --simplify | filecheck %s

// CHECK-LABEL: @dense
// CHECK: "tf.MatMul"
// CHECK-NEXT: "tf.AddV2"
// CHECK-NEXT: "tf.Relu6"
// CHECK-NEXT: return
func.func @dense(%x: tensor<?x4xf32>, %w: tensor<3x4xf32>, %b: tensor<3xf32>) -> tensor<?x3xf32> {
  %y = "tfl.fully_connected"(%x, %w, %b) <{fused_activation_function = "RELU6"}> : (tensor<?x4xf32>, tensor<3x4xf32>, tensor<3xf32>) -> tensor<?x3xf32>
  return %y : tensor<?x3xf32>
}

// CHECK-LABEL: @kept
// CHECK-NEXT: "tfl.hard_swish"
func.func @kept(%x: tensor<4xf32>) -> tensor<4xf32> {
  %y = "tfl.hard_swish"(%x) {tfl.verbatim} : (tensor<4xf32>) -> tensor<4xf32>
  return %y : tensor<4xf32>
}
