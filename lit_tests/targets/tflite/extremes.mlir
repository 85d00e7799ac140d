// RUN: gradlower opt %s --legalize-tfl | filecheck %s
// RUN: gradlower opt %s --legalize-tfl --fast-math | filecheck %s --check-prefix FAST

// CHECK:    "tfl.sum"
// CHECK:    "tfl.reduce_max"
// CHECK:    "tfl.select_v2"
// FAST-NOT: "tfl.sum"
// FAST:     "tfl.reduce_max"
func.func @main(%x: tensor<4xf32>) -> tensor<f32> {
  %axis = "tf.Const"() <{value = dense<0> : tensor<i32>}> : () -> tensor<i32>
  %0 = "tf.Max"(%x, %axis) : (tensor<4xf32>, tensor<i32>) -> tensor<f32>
  return %0 : tensor<f32>
}
