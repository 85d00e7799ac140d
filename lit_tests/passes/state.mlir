// RUN: gradlower opt %s --inline --lower-state | filecheck %s
// RUN: gradlower opt %s --inline --lower-state --store-statically | filecheck %s --check-prefix STORED

// Two updates, one of them in a callee, share one read and one assignment. The variable starts as zeros.
// CHECK-LABEL: @main
// CHECK-NEXT:  "tf._CallOnce"() <{f = @initialize}>
// CHECK:       %[[OLD:.*]] = "tf.ReadVariableOp"
// CHECK-NEXT:  %[[ONCE:.*]] = "tf.AddV2"(%[[OLD]], %x)
// CHECK-NEXT:  %[[TWICE:.*]] = "tf.AddV2"(%[[ONCE]], %x)
// CHECK-NEXT:  "tf.AssignVariableOp"(%{{.*}}, %[[TWICE]])
// CHECK-NEXT:  return
// CHECK-LABEL: private @initialize

// STORED: "tf.ReadVariableOp"{{.*}} -> tensor<1xf32>
!handle = tensor<!tf_type.resource<tensor<f32>>>
func.func @main(%x: tensor<f32>) {
  %v = "tf.VarHandleOp"() <{shared_name = "total"}> : () -> !handle
  "tf.AssignAddVariableOp"(%v, %x) : (!handle, tensor<f32>) -> ()
  func.call @add(%v, %x) : (!handle, tensor<f32>) -> ()
  return
}
func.func private @add(%v: !handle, %x: tensor<f32>) {
  "tf.AssignAddVariableOp"(%v, %x) : (!handle, tensor<f32>) -> ()
  return
}
