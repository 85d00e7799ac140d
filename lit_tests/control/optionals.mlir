// RUN: gradlower opt %s --lower-control-flow | filecheck %s

// Two branches fill one optional with different shapes. Each gets a result of its own, and the same branch of
// the gradient takes it.
// CHECK-LABEL: @main
// CHECK:       %[[A:.*]], %[[B:.*]] = "tf.If"(%p, %x) {{.*}} -> (tensor<2xf32>, tensor<f32>)
// CHECK:       "tf.If"(%p, %[[A]], %[[B]])
// CHECK-NOT:   Optional
!f = tensor<2xf32>
!v = tensor<!tf_type.variant>
func.func @main(%p: tensor<i1>, %x: !f) -> tensor<*xf32> {
  %kept = "tf.If"(%p, %x) <{then_branch = @keep_sine, else_branch = @keep_norm}> : (tensor<i1>, !f) -> !v
  %y = "tf.If"(%p, %kept) <{then_branch = @take, else_branch = @take_too}> : (tensor<i1>, !v) -> tensor<*xf32>
  return %y : tensor<*xf32>
}
func.func private @keep_sine(%x: !f) -> !v {
  %0 = "tf.Sin"(%x) : (!f) -> !f
  %1 = "tf.OptionalFromValue"(%0) : (!f) -> !v
  return %1 : !v
}
func.func private @keep_norm(%x: !f) -> !v {
  %0 = "tf.L2Loss"(%x) : (!f) -> tensor<f32>
  %1 = "tf.OptionalFromValue"(%0) : (tensor<f32>) -> !v
  return %1 : !v
}
func.func private @take(%kept: !v) -> tensor<*xf32> {
  %0 = "tf.OptionalGetValue"(%kept) : (!v) -> tensor<2xf32>
  %1 = "tf.Cos"(%0) : (tensor<2xf32>) -> tensor<*xf32>
  return %1 : tensor<*xf32>
}
func.func private @take_too(%kept: !v) -> tensor<*xf32> {
  %0 = "tf.OptionalGetValue"(%kept) : (!v) -> tensor<f32>
  %1 = "tf.Pack"(%0, %0) : (tensor<f32>, tensor<f32>) -> tensor<*xf32>
  return %1 : tensor<*xf32>
}
