// RUN: gradlower grad %s | filecheck %s

// Both gradient ops keep the window.
func.func @f(%x: tensor<1x4x4x2xf32>, %w: tensor<3x3x2x2xf32>) -> tensor<1x4x4x2xf32> {
  %y = "tf.Conv2D"(%x, %w) <{padding = "SAME", strides = [1, 1, 1, 1]}> : (tensor<1x4x4x2xf32>, tensor<3x3x2x2xf32>) -> tensor<1x4x4x2xf32>
  return %y : tensor<1x4x4x2xf32>
}
// CHECK: "tf.Conv2DBackpropInput"{{.*}}"SAME"
// CHECK: "tf.Conv2DBackpropFilter"{{.*}}"SAME"
