// RUN: gradlower opt %s --legalize-tfl | filecheck %s

// CHECK-LABEL: @product
// CHECK:         "tfl.batch_matmul"{{.*}}(tensor<8x1024x3xf32>, tensor<8x1024x3xf32>)
// CHECK:         "tfl.sum"{{.*}} -> tensor<3x3xf32>
func.func @product(%x: tensor<8192x3xf32>) -> tensor<3x3xf32> {
  %0 = "tf.MatMul"(%x, %x) <{transpose_a = true}> : (tensor<8192x3xf32>, tensor<8192x3xf32>) -> tensor<3x3xf32>
  return %0 : tensor<3x3xf32>
}
