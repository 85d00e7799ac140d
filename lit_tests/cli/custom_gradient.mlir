// RUN: gradlower grad %s -o %t.mlir 2>&1 | filecheck %s
// RUN: gradlower grad %s --wrt w -o %t.mlir 2>&1 | filecheck %s --allow-empty --check-prefix OFF-THE-PATH

// CHECK: custom_gradient.mlir:9:{{.*}} warning: an export leaves out the function of this tf.custom_gradient
// CHECK: note: if that is another gradient
// OFF-THE-PATH-NOT: warning
func.func @f(%x: tensor<2xf32>, %w: tensor<2xf32>) -> tensor<2xf32> {
  %0 = "tf.Tanh"(%x) : (tensor<2xf32>) -> tensor<2xf32>
  %1:2 = "tf.IdentityN"(%0, %x) {_gradient_op_type = "CustomGradient-3"} : (tensor<2xf32>, tensor<2xf32>) -> (tensor<2xf32>, tensor<2xf32>)
  %2 = "tf.Mul"(%1#0, %w) : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
  return %2 : tensor<2xf32>
}
