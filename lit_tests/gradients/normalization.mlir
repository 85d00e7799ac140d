// RUN: gradlower grad %s | filecheck %s

// The gradient op keeps the attributes.
func.func @f(%x: tensor<1x4x4x2xf32>) -> tensor<1x4x4x2xf32> {
  %y = "tf.LRN"(%x) <{depth_radius = 1 : i64}> : (tensor<1x4x4x2xf32>) -> tensor<1x4x4x2xf32>
  return %y : tensor<1x4x4x2xf32>
}
// CHECK: "tf.LRNGrad"{{.*}}depth_radius = 1
