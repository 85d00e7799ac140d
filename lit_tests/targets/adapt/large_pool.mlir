// RUN: gradlower opt %s --legalize-tfl | filecheck %s

// CHECK:      "tfl.average_pool_2d"{{.*}} -> tensor<1x64x1x2xf32>
// CHECK-NEXT: "tfl.average_pool_2d"{{.*}} -> tensor<1x1x1x2xf32>
func.func @main(%x: tensor<1x64x64x2xf32>) -> tensor<1x1x1x2xf32> {
  %0 = "tf.AvgPool"(%x) <{ksize = [1, 64, 64, 1], padding = "VALID", strides = [1, 1, 1, 1]}> : (tensor<1x64x64x2xf32>) -> tensor<1x1x1x2xf32>
  return %0 : tensor<1x1x1x2xf32>
}
