// RUN: gradlower compile %s --target micro -o %t.mlir && filecheck %s < %t.mlir

// CHECK: "tfl.gather_nd"(%table,
func.func @f(%table: tensor<9x4xf32>, %ids: tensor<3xi32>) -> tensor<3x4xf32> {
  %0 = "tf.Gather"(%table, %ids) : (tensor<9x4xf32>, tensor<3xi32>) -> tensor<3x4xf32>
  return %0 : tensor<3x4xf32>
}
