// RUN: gradlower compile %s -o %t.mlir && filecheck %s < %t.mlir

// Eight axes in three runs become three axes.
// CHECK: "tfl.sum"{{.*}}(tensor<6x4x24xf32>, tensor<1xi32>) -> tensor<6x24xf32>
func.func @f(%x: tensor<2x3x2x1x2x2x3x4xf32>) -> tensor<2x3x1x2x3x4xf32> {
  %axes = "tf.Const"() <{value = dense<[2, 4]> : tensor<2xi32>}> : () -> tensor<2xi32>
  %y = "tf.Sum"(%x, %axes) : (tensor<2x3x2x1x2x2x3x4xf32>, tensor<2xi32>) -> tensor<2x3x1x2x3x4xf32>
  return %y : tensor<2x3x1x2x3x4xf32>
}
