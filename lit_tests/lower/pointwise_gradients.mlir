// RUN: gradlower opt %s --lower-gradients --simplify | filecheck %s

// CHECK-LABEL: @sigmoid
// CHECK-NEXT: %[[A:.*]] = "tf.Mul"(%dy, %y)
// CHECK-NEXT: %[[ONE:.*]] = "tf.Const"() <{value = dense<1.000000e+00> : tensor<bf16>}>
// CHECK-NEXT: %[[B:.*]] = "tf.Sub"(%[[ONE]], %y) : (tensor<bf16>, tensor<?x4xbf16>) -> tensor<?x4xbf16>
// CHECK-NEXT: "tf.Mul"(%[[A]], %[[B]])
func.func @sigmoid(%y: tensor<?x4xbf16>, %dy: tensor<?x4xbf16>) -> tensor<?x4xbf16> {
  %0 = "tf.SigmoidGrad"(%y, %dy) : (tensor<?x4xbf16>, tensor<?x4xbf16>) -> tensor<?x4xbf16>
  return %0 : tensor<?x4xbf16>
}

// CHECK-LABEL: @complex_rsqrt
// CHECK: "tf.Conj"(%y)
// CHECK-NOT: "tf.Conj"
// CHECK: "tf.SelectV2"
func.func @complex_rsqrt(%y: tensor<2xcomplex<f32>>, %dy: tensor<2xcomplex<f32>>) -> tensor<2xcomplex<f32>> {
  %0 = "tf.RsqrtGrad"(%y, %dy) : (tensor<2xcomplex<f32>>, tensor<2xcomplex<f32>>) -> tensor<2xcomplex<f32>>
  return %0 : tensor<2xcomplex<f32>>
}

// CHECK-LABEL: @relu
// CHECK: %[[POSITIVE:.*]] = "tf.Greater"(%x,
// CHECK-NEXT: %[[MASK:.*]] = "tf.Cast"(%[[POSITIVE]]) {{.*}} (tensor<*xi1>) -> tensor<*xf64>
// CHECK-NEXT: "tf.Mul"(%dy, %[[MASK]])
func.func @relu(%dy: tensor<*xf64>, %x: tensor<*xf64>) -> tensor<*xf64> {
  %0 = "tf.ReluGrad"(%dy, %x) : (tensor<*xf64>, tensor<*xf64>) -> tensor<*xf64>
  return %0 : tensor<*xf64>
}

// CHECK-LABEL: @leaky_relu
// CHECK: dense<3.000000e-01>
// CHECK: "tf.SelectV2"
func.func @leaky_relu(%dy: tensor<f32>, %x: tensor<f32>) -> tensor<f32> {
  %0 = "tf.LeakyReluGrad"(%dy, %x) {alpha = 0.3 : f32} : (tensor<f32>, tensor<f32>) -> tensor<f32>
  return %0 : tensor<f32>
}
