// RUN: gradlower opt %s --lower-gradients --simplify | filecheck %s

// A 1x1 filter needs no patches.
// CHECK-LABEL: @pointwise
// CHECK-NOT: "tf.{{Slice|Pad|Transpose}}"
// CHECK: "tf.BatchMatMulV2"{{.*}}adj_y = true
// CHECK-NOT: "tf.{{Slice|Pad|Transpose}}"
// CHECK: return
func.func @pointwise(%w: tensor<1x1x2x4xf32>, %dy: tensor<1x3x3x4xf32>) -> tensor<1x3x3x2xf32> {
  %sizes = "tf.Const"() <{value = dense<[1, 3, 3, 2]> : tensor<4xi32>}> : () -> tensor<4xi32>
  %0 = "tf.Conv2DBackpropInput"(%sizes, %w, %dy) <{padding = "VALID", strides = [1, 1, 1, 1]}>
    : (tensor<4xi32>, tensor<1x1x2x4xf32>, tensor<1x3x3x4xf32>) -> tensor<1x3x3x2xf32>
  return %0 : tensor<1x3x3x2xf32>
}
