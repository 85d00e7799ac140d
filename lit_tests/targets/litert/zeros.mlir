// RUN: gradlower opt %s --legalize-tfl | filecheck %s

// CHECK-LABEL: @plus_zero
// CHECK-NEXT: return %x
func.func @plus_zero(%x: tensor<4xf32>) -> tensor<4xf32> {
  %zero = "tf.ZerosLike"(%x) : (tensor<4xf32>) -> tensor<4xf32>
  %0 = "tf.AddV2"(%zero, %x) : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}
