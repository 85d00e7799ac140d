// RUN: gradlower compile %s -o %t.mlir && filecheck %s < %t.mlir

// Two updates and a lookup share one read and one assignment.
// CHECK-LABEL: @step
// CHECK-NEXT:  "tfl.call_once"() <{session_init_function = "initialize"}>
// CHECK:       %[[W:.*]] = "tfl.var_handle"
// CHECK-NEXT:  %[[OLD:.*]] = "tfl.read_variable"(%[[W]])
// CHECK-NEXT:  %[[MORE:.*]] = "tfl.add"(%[[OLD]], %x)
// CHECK-NEXT:  %[[NEW:.*]] = "tfl.sub"(%[[MORE]], %y)
// CHECK-NEXT:  "tfl.assign_variable"(%[[W]], %[[NEW]])
// CHECK-NEXT:  "tfl.gather"(%[[NEW]], %rows)
!handle = tensor<!tf_type.resource<tensor<4x2xf32>>>
func.func @step(%x: tensor<4x2xf32>, %y: tensor<4x2xf32>, %rows: tensor<3xi32>) -> tensor<3x2xf32> {
  %w = "tf.VarHandleOp"() {shared_name = "w"} : () -> !handle
  "tf.AssignAddVariableOp"(%w, %x) : (!handle, tensor<4x2xf32>) -> ()
  "tf.AssignSubVariableOp"(%w, %y) : (!handle, tensor<4x2xf32>) -> ()
  %0 = "tf.ResourceGather"(%w, %rows) : (!handle, tensor<3xi32>) -> tensor<3x2xf32>
  return %0 : tensor<3x2xf32>
}
