// RUN: gradlower compile %s -o %t.mlir && filecheck %s < %t.mlir

// The gradient of a dense layer moves no data: the product reads its first operand transposed.
// CHECK-NOT: tfl.transpose
// CHECK: "tfl.batch_matmul"{{.*}}adj_x = true, adj_y = false
// CHECK-NOT: tfl.transpose
func.func @f(%x: tensor<2x3x4xf32>, %dy: tensor<2x3x5xf32>) -> tensor<4x5xf32> {
  %y = "tf.Einsum"(%x, %dy) <{equation = "abc,abd->cd"}> : (tensor<2x3x4xf32>, tensor<2x3x5xf32>) -> tensor<4x5xf32>
  return %y : tensor<4x5xf32>
}
