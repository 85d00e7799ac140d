// RUN: gradlower opt %s --lower-gradients | filecheck %s

// CHECK-LABEL: @momentum
// CHECK-NEXT:  %[[OLD:.*]] = "tf.ReadVariableOp"(%velocity)
// CHECK-NEXT:  %[[KEPT:.*]] = "tf.Mul"(%[[OLD]], %momentum)
// CHECK-NEXT:  %[[NEW:.*]] = "tf.AddV2"(%[[KEPT]], %g)
// CHECK-NEXT:  "tf.AssignVariableOp"(%velocity, %[[NEW]])
// CHECK-NEXT:  %[[STEP:.*]] = "tf.Mul"(%[[NEW]], %rate)
// CHECK-NEXT:  "tf.AssignSubVariableOp"(%w, %[[STEP]])
!handle = tensor<!tf_type.resource<tensor<4x2xf32>>>
func.func @momentum(%w: !handle, %velocity: !handle, %rate: tensor<f32>, %g: tensor<4x2xf32>, %momentum: tensor<f32>) {
  "tf.ResourceApplyMomentum"(%w, %velocity, %rate, %g, %momentum) : (!handle, !handle, tensor<f32>, tensor<4x2xf32>, tensor<f32>) -> ()
  return
}
