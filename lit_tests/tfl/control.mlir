// RUN: gradlower compile %s -o %t.tflite && gradlower compile %t.tflite -o %t.mlir && filecheck %s < %t.mlir

// IF survives a round trip. An integer condition is compared with 0, and a constant result is hidden.
// CHECK: %[[TRUTH:.*]] = "tfl.not_equal"
// CHECK: "tfl.if"(%[[TRUTH]],
// CHECK: "tfl.tanh"
// CHECK: "tfl.select_v2"
func.func @main(%n: tensor<i32>, %x: tensor<2xf32>) -> tensor<2xf32> {
  %y = "tf.If"(%n, %x) <{then_branch = @yes, else_branch = @no}> : (tensor<i32>, tensor<2xf32>) -> tensor<2xf32>
  return %y : tensor<2xf32>
}
func.func private @yes(%x: tensor<2xf32>) -> tensor<2xf32> {
  %y = "tf.Tanh"(%x) : (tensor<2xf32>) -> tensor<2xf32>
  return %y : tensor<2xf32>
}
func.func private @no(%x: tensor<2xf32>) -> tensor<2xf32> {
  %y = "tf.Const"() <{value = dense<[1.0, 2.0]> : tensor<2xf32>}> : () -> tensor<2xf32>
  return %y : tensor<2xf32>
}
