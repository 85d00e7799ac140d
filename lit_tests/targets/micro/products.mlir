// RUN: gradlower compile %s --target micro -o %t.mlir && filecheck %s < %t.mlir

// CHECK-DAG: %[[X:.*]] = "tfl.transpose"(%x,
// CHECK-DAG: %[[Y:.*]] = "tfl.transpose"(%y,
// CHECK: "tfl.batch_matmul"(%[[X]], %[[Y]]) <{adj_x = false, adj_y = true
func.func @f(%x: tensor<4x2xf32>, %y: tensor<4x3xf32>) -> tensor<2x3xf32> {
  %0 = "tf.MatMul"(%x, %y) <{transpose_a = true}> : (tensor<4x2xf32>, tensor<4x3xf32>) -> tensor<2x3xf32>
  return %0 : tensor<2x3xf32>
}
