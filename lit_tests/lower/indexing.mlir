// RUN: gradlower compile %s -o %t.mlir && filecheck %s < %t.mlir

// An embedding's gradient is a scatter, whose result has a fixed shape.
// CHECK: "tfl.scatter_nd"{{.*}} -> tensor<9x4xf32>
// CHECK-NEXT: return
func.func @f(%dy: tensor<?x4xf32>, %ids: tensor<?xi64>) -> tensor<9x4xf32> {
  %rows = "tf.Const"() <{value = dense<9> : tensor<i32>}> : () -> tensor<i32>
  %y = "tf.UnsortedSegmentSum"(%dy, %ids, %rows) : (tensor<?x4xf32>, tensor<?xi64>, tensor<i32>) -> tensor<9x4xf32>
  return %y : tensor<9x4xf32>
}
