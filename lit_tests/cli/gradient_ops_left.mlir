// RUN: not gradlower opt %s --lower-gradients --strict 2>&1 | filecheck %s --check-prefix=STRICT
// STRICT-NOT: Gradual
// STRICT: :3: error: the gradient op 'tf.CholeskyGrad' is left
// STRICT: note: gradlower does not know it
// STRICT-NOT: error

// RUN: not xdsl-opt %s --allow-unregistered-dialect -p 'tf-grad{wrt=z}' 2>&1 | filecheck %s --check-prefix=XDSL
// XDSL-NOT: Traceback
// XDSL: error: there is no argument 'z'

func.func @f(%y: tensor<2x2xf32>) -> tensor<2x2xf32> {
  %0 = "tf.TanhGrad"(%y, %y) : (tensor<2x2xf32>, tensor<2x2xf32>) -> tensor<2x2xf32>
  %1 = "acme.Gradual"(%0) : (tensor<2x2xf32>) -> tensor<2x2xf32>

  %2 = "tf.CholeskyGrad"(%y, %1) : (tensor<2x2xf32>, tensor<2x2xf32>) -> tensor<2x2xf32>
  return %2 : tensor<2x2xf32>
}
