// RUN: gradlower opt %s --legalize-tfl | filecheck %s

// CHECK: "tfl.transpose"{{.*}} -> tensor<3x2xi64>
// CHECK: "tfl.bitcast"{{.*}} -> tensor<3x2xf64>
func.func @main(%x: tensor<2x3xf64>) -> tensor<3x2xf64> {
  %order = "tf.Const"() <{value = dense<[1, 0]> : tensor<2xi32>}> : () -> tensor<2xi32>
  %0 = "tf.Transpose"(%x, %order) : (tensor<2x3xf64>, tensor<2xi32>) -> tensor<3x2xf64>
  return %0 : tensor<3x2xf64>
}
