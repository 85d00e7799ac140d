// RUN: gradlower grad %s | filecheck %s

// Each operand trades places with the result.
func.func @f(%a: tensor<2x3xf32>, %b: tensor<3xf32>) -> tensor<2xf32> {
  %y = "tf.Einsum"(%a, %b) <{equation = "ij,j->i"}> : (tensor<2x3xf32>, tensor<3xf32>) -> tensor<2xf32>
  return %y : tensor<2xf32>
}
// CHECK: equation = "i,j->ij"
// CHECK: equation = "i,ij->j"
