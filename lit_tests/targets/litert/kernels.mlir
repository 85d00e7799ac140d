// RUN: echo 'rule a: tf.Atan2(y, x) => tfl.atan2(y, x)' > %t.rules
// RUN: echo 'rule r: tf.ReverseV2(x, axes) => tfl.reverse_v2(x, axes)' >> %t.rules
// RUN: gradlower compile %s --patterns %t.rules -o %t.mlir && filecheck %s < %t.mlir

// CHECK:         "tfl.atan2"{{.*}}(tensor<2x3x4xf32>, tensor<2x3x4xf32>)
// CHECK-COUNT-2: "tfl.reverse_v2"{{.*}}(tensor<2x3x4xf32>, tensor<1xi32>)
!t = tensor<2x3x4xf32>
func.func @main(%y: !t, %x: tensor<4xf32>) -> !t {
  %axes = "tf.Const"() <{value = dense<[0, 2]> : tensor<2xi32>}> : () -> tensor<2xi32>
  %0 = "tf.Atan2"(%y, %x) : (!t, tensor<4xf32>) -> !t
  %1 = "tf.ReverseV2"(%0, %axes) : (!t, tensor<2xi32>) -> !t
  return %1 : !t
}
