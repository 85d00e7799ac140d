// RUN: gradlower compile %s --target micro -o %t.mlir && filecheck %s < %t.mlir

// CHECK-NOT: "tfl.conv_2d"
// CHECK: "tfl.batch_matmul"(%x,
func.func @f(%x: tensor<1x3x3x4xf32>, %w: tensor<1x1x4x2xf32>) -> tensor<1x3x3x2xf32> {
  %0 = "tf.Conv2D"(%x, %w) <{padding = "SAME", strides = [1, 1, 1, 1]}>
    : (tensor<1x3x3x4xf32>, tensor<1x1x4x2xf32>) -> tensor<1x3x3x2xf32>
  return %0 : tensor<1x3x3x2xf32>
}
