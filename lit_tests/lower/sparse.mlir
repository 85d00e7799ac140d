// RUN: gradlower compile %s -o %t.mlir && filecheck %s < %t.mlir

// The rows are looked up, and then added into their bags.
// CHECK: "tfl.gather"(%table, %rows)
// CHECK: "tfl.scatter_nd"{{.*}} -> tensor<3x4xf32>
// CHECK-NEXT: return
func.func @f(%table: tensor<9x4xf32>, %rows: tensor<?xi32>, %ids: tensor<?xi32>) -> tensor<3x4xf32> {
  %bags = "tf.Const"() <{value = dense<3> : tensor<i32>}> : () -> tensor<i32>
  %y = "tf.SparseSegmentSumWithNumSegments"(%table, %rows, %ids, %bags) : (tensor<9x4xf32>, tensor<?xi32>, tensor<?xi32>, tensor<i32>) -> tensor<3x4xf32>
  return %y : tensor<3x4xf32>
}
