// RUN: gradlower compile %s -o %t.tflite && gradlower compile %t.tflite -o %t.mlir && filecheck %s < %t.mlir

// At a fixed size, one builtin scrambles the seed and one makes the words. Both survive a round trip.
// CHECK-NOT: tfl.bitwise_xor
// CHECK:     "tfl.stablehlo_rng_bit_generator"{{.*}} tensor<1x4xui32>)
// CHECK:     "tfl.stablehlo_rng_bit_generator"{{.*}} tensor<4x4xui32>)
// CHECK:     "tfl.right_shift"
func.func @main(%seed: tensor<2xi32>) -> tensor<3x5xf32> {
  %sizes = "tf.Const"() <{value = dense<[3, 5]> : tensor<2xi32>}> : () -> tensor<2xi32>
  %y = "tf.StatelessRandomUniform"(%sizes, %seed) : (tensor<2xi32>, tensor<2xi32>) -> tensor<3x5xf32>
  return %y : tensor<3x5xf32>
}
