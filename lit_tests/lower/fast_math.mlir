// RUN: gradlower opt %s --lower-gradients | filecheck %s --check-prefix=EXACT
// RUN: gradlower opt %s --lower-gradients --fast-math | filecheck %s --check-prefix=FAST

// EXACT:      "tf.Div"
// EXACT:      %[[IS_ZERO:.*]] = "tf.Equal"(%dy,
// EXACT:      "tf.SelectV2"(%[[IS_ZERO]],

// FAST-LABEL: @sqrt
// FAST-NEXT:  %[[HALF:.*]] = "tf.Const"() <{value = dense<5.000000e-01> : tensor<f32>}>
// FAST-NEXT:  %[[SCALED:.*]] = "tf.Mul"(%[[HALF]], %dy)
// FAST-NEXT:  %[[DX:.*]] = "tf.Div"(%[[SCALED]], %y)
// FAST-NEXT:  return %[[DX]]
func.func @sqrt(%y: tensor<*xf32>, %dy: tensor<*xf32>) -> tensor<*xf32> {
  %0 = "tf.SqrtGrad"(%y, %dy) : (tensor<*xf32>, tensor<*xf32>) -> tensor<*xf32>
  return %0 : tensor<*xf32>
}
