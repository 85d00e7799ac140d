// RUN: gradlower opt %s --legalize-tfl | filecheck %s

// CHECK: "tfl.sin"{{.*}} -> tensor<1x1x1x1x1x1x4xf32>
// CHECK: "tfl.sqrt"
// CHECK: "tfl.div"
func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %0 = "tf.Sin"(%x) : (tensor<4xf32>) -> tensor<4xf32>
  %1 = "tf.Rsqrt"(%0) : (tensor<4xf32>) -> tensor<4xf32>
  return %1 : tensor<4xf32>
}
