// RUN: gradlower opt %s --legalize-tfl --raise-tfl --print-ir-after-all 2>&1 >/dev/null | filecheck %s

// A pair reads both ways, and carries its attribute along.
// CHECK:       "tfl.leaky_relu"(%x) <{alpha = 2.500000e-01 : f32}>
// CHECK-LABEL: IR Dump After raise-tfl
// CHECK:       "tf.LeakyRelu"(%x) <{alpha = 2.500000e-01 : f32}>
func.func @f(%x: tensor<2xf32>) -> tensor<2xf32> {
  %y = "tf.LeakyRelu"(%x) <{alpha = 0.25 : f32}> : (tensor<2xf32>) -> tensor<2xf32>
  return %y : tensor<2xf32>
}
