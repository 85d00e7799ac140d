// RUN: gradlower opt %s --lower-gradients --legalize-tfl | filecheck %s

// CHECK-LABEL: @by_axes
// CHECK:         "tfl.sum"{{.*}} -> tensor<8x1x1x3xf32>
// CHECK:         "tfl.sum"{{.*}} -> tensor<3xf32>
func.func @by_axes(%x: tensor<8x32x32x3xf32>) -> tensor<3xf32> {
  %0 = "tf.BiasAddGrad"(%x) : (tensor<8x32x32x3xf32>) -> tensor<3xf32>
  return %0 : tensor<3xf32>
}

// CHECK-LABEL: @prime_length
// CHECK:         "tfl.pad"{{.*}} -> tensor<4100x3xf32>
// CHECK:         "tfl.sum"{{.*}}(tensor<5x820x3xf32>
func.func @prime_length(%x: tensor<4099x3xf32>) -> tensor<3xf32> {
  %0 = "tf.BiasAddGrad"(%x) : (tensor<4099x3xf32>) -> tensor<3xf32>
  return %0 : tensor<3xf32>
}

// CHECK-LABEL: @unknown_length
// CHECK:         "tfl.sum"{{.*}}(tensor<?x?x?x3xf32>
// CHECK:         "tfl.sum"{{.*}}(tensor<?x?x3xf32>
// CHECK:         "tfl.sum"{{.*}} -> tensor<3xf32>
func.func @unknown_length(%x: tensor<?x3xf32>) -> tensor<3xf32> {
  %0 = "tf.BiasAddGrad"(%x) : (tensor<?x3xf32>) -> tensor<3xf32>
  return %0 : tensor<3xf32>
}
