// RUN: gradlower opt %s --legalize-tfl --run-checks-first | filecheck %s

// The lookup may fail, so it moves ahead of the assignment, and an op on a variable waits for it.
// CHECK:      %[[ROW:.*]] = "tfl.gather"(%table, %index)
// CHECK-NEXT: "tfl.shape"(%[[ROW]])
// CHECK:      shared_name = "gradlower/main"
// CHECK:      shared_name = "last"
!handle = tensor<!tf_type.resource<tensor<3x2xf32>>>
func.func @main(%table: tensor<3x2xf32>, %index: tensor<1xi32>) -> tensor<1x2xf32> {
  %v = "tf.VarHandleOp"() <{shared_name = "last"}> : () -> !handle
  "tf.AssignVariableOp"(%v, %table) : (!handle, tensor<3x2xf32>) -> ()
  %row = "tf.Gather"(%table, %index) : (tensor<3x2xf32>, tensor<1xi32>) -> tensor<1x2xf32>
  return %row : tensor<1x2xf32>
}
