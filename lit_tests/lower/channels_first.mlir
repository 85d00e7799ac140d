// RUN: gradlower opt %s --legalize-tfl | filecheck %s

// CHECK-LABEL: @pool
// CHECK: "tfl.transpose"(%x,
// CHECK: "tfl.max_pool_2d"{{.*}} -> tensor<1x2x2x3xf32>
// CHECK: "tfl.transpose"
func.func @pool(%x: tensor<1x3x4x6xf32>) -> tensor<1x3x2x2xf32> {
  %0 = "tf.MaxPool"(%x) <{data_format = "NCHW", ksize = [1, 1, 2, 3], padding = "VALID", strides = [1, 1, 2, 3]}>
    : (tensor<1x3x4x6xf32>) -> tensor<1x3x2x2xf32>
  return %0 : tensor<1x3x2x2xf32>
}
