// RUN: gradlower compile %s --target c -o %t.mlir && filecheck %s < %t.mlir

// CHECK: "nest.check"(%rows, %{{.*}}) <{fault = "index"}>
// CHECK: "nest.scatter"(%table, %{{.*}}, %changes) <{by = "add", strides = [0 : i64, 1 : i64]}>
func.func @f(%table: tensor<9x4xf32>, %rows: tensor<2x1xi32>, %changes: tensor<2x4xf32>) -> tensor<9x4xf32> {
  %0 = "tf.TensorScatterAdd"(%table, %rows, %changes) : (tensor<9x4xf32>, tensor<2x1xi32>, tensor<2x4xf32>) -> tensor<9x4xf32>
  return %0 : tensor<9x4xf32>
}
