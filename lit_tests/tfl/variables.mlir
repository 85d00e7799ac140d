// RUN: gradlower compile %s -o %t.mlir && filecheck %s < %t.mlir

// A scalar is stored with the shape [1], and an op that takes a read twice gets a copy.
// CHECK-LABEL: @step
// CHECK:       %[[STORED:.*]] = "tfl.read_variable"({{.*}}) -> tensor<1xf32>
// CHECK-NEXT:  "tfl.reshape"(%[[STORED]]) {{.*}} -> tensor<f32>
// CHECK:       %[[W:.*]] = "tfl.read_variable"({{.*}}) -> tensor<2x2xf32>
// CHECK:       %[[COPY:.*]] = "tfl.reshape"(%[[W]],
// CHECK-NEXT:  "tfl.batch_matmul"(%[[COPY]], %[[COPY]])
!scalar = tensor<!tf_type.resource<tensor<f32>>>
!matrix = tensor<!tf_type.resource<tensor<2x2xf32>>>
func.func @step(%x: tensor<f32>) -> tensor<f32> {
  %count = "tf.VarHandleOp"() {shared_name = "count"} : () -> !scalar
  %old = "tf.ReadVariableOp"(%count) : (!scalar) -> tensor<f32>
  "tf.AssignVariableOp"(%count, %x) : (!scalar, tensor<f32>) -> ()
  %handle = "tf.VarHandleOp"() {shared_name = "w"} : () -> !matrix
  %w = "tf.ReadVariableOp"(%handle) : (!matrix) -> tensor<2x2xf32>
  %square = "tf.MatMul"(%w, %w) : (tensor<2x2xf32>, tensor<2x2xf32>) -> tensor<2x2xf32>
  "tf.AssignVariableOp"(%handle, %square) : (!matrix, tensor<2x2xf32>) -> ()
  return %old : tensor<f32>
}
