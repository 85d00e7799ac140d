// RUN: gradlower grad %s | filecheck %s

// What lies behind a StopGradient needs no rule.
func.func @f(%x: tensor<3xf32>) -> tensor<3xf32> {
  %u = "tf.Unheard"(%x) : (tensor<3xf32>) -> tensor<3xf32>
  %y = "tf.StopGradient"(%u) : (tensor<3xf32>) -> tensor<3xf32>
  return %y : tensor<3xf32>
}
// CHECK: [[ZEROS:%\w+]] = "tf.Fill"
// CHECK: return [[ZEROS]]
