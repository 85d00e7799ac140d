// RUN: gradlower opt %s --legalize-tfl --target micro | filecheck %s

// CHECK-COUNT-2: "tfl.conv_2d"{{.*}}(tensor<1x3x3x256xf32>
// CHECK:         "tfl.add"
func.func @main(%x: tensor<1x3x3x512xf32>, %w: tensor<3x3x512x2xf32>) -> tensor<1x1x1x2xf32> {
  %0 = "tf.Conv2D"(%x, %w) <{padding = "VALID", strides = [1, 1, 1, 1]}> : (tensor<1x3x3x512xf32>, tensor<3x3x512x2xf32>) -> tensor<1x1x1x2xf32>
  return %0 : tensor<1x1x1x2xf32>
}
