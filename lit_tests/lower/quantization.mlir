// RUN: gradlower compile %s -o %t.mlir && filecheck %s < %t.mlir

// The nudged range is worked out at compile time.
// CHECK-NOT: tfl.div
// CHECK: "tfl.greater_equal"(%x,
// CHECK: "tfl.less_equal"(%x,
// CHECK: "tfl.mul"(%dy,
func.func @f(%dy: tensor<4xf32>, %x: tensor<4xf32>) -> tensor<4xf32> {
  %y = "tf.FakeQuantWithMinMaxArgsGradient"(%dy, %x) <{min = -1.0 : f32, max = 2.0 : f32}> : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  return %y : tensor<4xf32>
}
