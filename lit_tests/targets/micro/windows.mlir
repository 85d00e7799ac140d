// RUN: gradlower compile %s --target micro -o %t.mlir && filecheck %s < %t.mlir

// The stride becomes a dilation, and the channels the batch.
// CHECK-NOT: tfl.concatenation
// CHECK: "tfl.conv_2d"{{.*}}dilation_h_factor = 2{{.*}}stride_h = 1{{.*}} -> tensor<3x3x3x5xf32>
// CHECK-NOT: tfl.batch_matmul
func.func @f(%x: tensor<2x7x7x3xf32>, %dy: tensor<2x3x3x5xf32>) -> tensor<3x3x3x5xf32> {
  %sizes = "tf.Const"() <{value = dense<[3, 3, 3, 5]> : tensor<4xi32>}> : () -> tensor<4xi32>
  %0 = "tf.Conv2DBackpropFilter"(%x, %sizes, %dy) <{padding = "VALID", strides = [1, 2, 2, 1]}> : (tensor<2x7x7x3xf32>, tensor<4xi32>, tensor<2x3x3x5xf32>) -> tensor<3x3x3x5xf32>
  return %0 : tensor<3x3x3x5xf32>
}
