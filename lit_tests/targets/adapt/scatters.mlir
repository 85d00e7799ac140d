// RUN: gradlower compile %s --target micro -o %t.mlir && filecheck %s < %t.mlir

// CHECK: "tfl.equal"{{.*}} -> tensor<5x3xi1>
// CHECK: "tfl.batch_matmul"{{.*}} -> tensor<5x2xf32>
func.func @f(%ids: tensor<3x1xi32>, %rows: tensor<3x2xf32>) -> tensor<5x2xf32> {
  %sizes = "tf.Const"() <{value = dense<[5, 2]> : tensor<2xi32>}> : () -> tensor<2xi32>
  %0 = "tf.ScatterNd"(%ids, %rows, %sizes) : (tensor<3x1xi32>, tensor<3x2xf32>, tensor<2xi32>) -> tensor<5x2xf32>
  return %0 : tensor<5x2xf32>
}
