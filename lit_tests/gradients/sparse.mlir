// RUN: gradlower grad %s | filecheck %s

// The gradient has the table's rows, however many bags there are.
func.func @f(%table: tensor<9x4xf32>, %rows: tensor<5xi32>, %ids: tensor<5xi32>) -> tensor<?x4xf32> {
  %y = "tf.SparseSegmentMean"(%table, %rows, %ids) : (tensor<9x4xf32>, tensor<5xi32>, tensor<5xi32>) -> tensor<?x4xf32>
  return %y : tensor<?x4xf32>
}
// CHECK: "tf.SparseSegmentMeanGrad"{{.*}} -> tensor<9x4xf32>
