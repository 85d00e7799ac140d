// RUN: gradlower opt %s --lower-gradients --simplify | filecheck %s

// Taps are gathered along the width, then along the height, and no slice has a stride.
// CHECK-LABEL: @separable
// CHECK-COUNT-3: "tf.Slice"
// CHECK: "tf.ConcatV2"{{.*}} -> tensor<1x6x2x6xf32>
// CHECK-COUNT-3: "tf.Slice"
// CHECK: "tf.ConcatV2"{{.*}} -> tensor<1x2x2x18xf32>
func.func @separable(%x: tensor<1x5x5x2xf32>, %dy: tensor<1x2x2x4xf32>) -> tensor<3x3x2x4xf32> {
  %sizes = "tf.Const"() <{value = dense<[3, 3, 2, 4]> : tensor<4xi32>}> : () -> tensor<4xi32>
  %0 = "tf.Conv2DBackpropFilter"(%x, %sizes, %dy) <{padding = "VALID", strides = [1, 2, 2, 1]}>
    : (tensor<1x5x5x2xf32>, tensor<4xi32>, tensor<1x2x2x4xf32>) -> tensor<3x3x2x4xf32>
  return %0 : tensor<3x3x2x4xf32>
}
