// RUN: gradlower opt %s --legalize-tfl --target micro | filecheck %s

// CHECK: "tfl.concatenation"{{.*}} -> tensor<6x3xf32>
// CHECK: "tfl.gather_nd"{{.*}} -> tensor<5x3xf32>
func.func @main(%x: tensor<5x3xf32>, %row: tensor<1x3xf32>, %at: tensor<2xi32>) -> tensor<5x3xf32> {
  %0 = "tf.XlaDynamicUpdateSlice"(%x, %row, %at) : (tensor<5x3xf32>, tensor<1x3xf32>, tensor<2xi32>) -> tensor<5x3xf32>
  return %0 : tensor<5x3xf32>
}
