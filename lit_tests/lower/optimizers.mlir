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

// The rows that are not named get their old values back.
// CHECK-LABEL: @sparse
// CHECK:       %[[OLD:.*]] = "tf.ReadVariableOp"(%w)
// CHECK:       "tf.ScatterNd"(%{{.*}}, %g, %{{.*}}) {{.*}} -> tensor<4x2xf32>
// CHECK:       %[[MIXED:.*]] = "tf.SelectV2"(%{{.*}}, %{{.*}}, %[[OLD]])
// CHECK-NEXT:  "tf.AssignVariableOp"(%w, %[[MIXED]])
func.func @sparse(%w: !handle, %squares: !handle, %rate: tensor<f32>, %g: tensor<3x2xf32>, %rows: tensor<3xi32>) {
  "tf.ResourceSparseApplyAdagrad"(%w, %squares, %rate, %g, %rows) : (!handle, !handle, tensor<f32>, tensor<3x2xf32>, tensor<3xi32>) -> ()
  return
}
