// RUN: gradlower compile %s --signature last_step -o %t.mlir && filecheck %s < %t.mlir
// RUN: gradlower opt %s --legalize-tfl | filecheck %s --check-prefix ROW

// x[:, -1]
// CHECK: "tfl.slice"(%x,{{.*}} -> tensor<?x1x3xf32>
// CHECK: "tfl.reshape"
func.func @last_step(%x: tensor<?x5x3xf32>) -> tensor<?x3xf32> {
  %begin = "tf.Const"() <{value = dense<[0, -1]> : tensor<2xi32>}> : () -> tensor<2xi32>
  %ones = "tf.Const"() <{value = dense<1> : tensor<2xi32>}> : () -> tensor<2xi32>
  %y = "tf.StridedSlice"(%x, %begin, %ones, %ones) <{begin_mask = 1 : i64, end_mask = 1 : i64, shrink_axis_mask = 2 : i64}> : (tensor<?x5x3xf32>, tensor<2xi32>, tensor<2xi32>, tensor<2xi32>) -> tensor<?x3xf32>
  return %y : tensor<?x3xf32>
}

// ROW-LABEL: @one_row_into_a_sum
// ROW-NOT: broadcast_to
// ROW: %[[OLD:.*]] = "tfl.slice"(%total, {{.*}} -> tensor<1x64xf32>
// ROW-NEXT: %[[SUM:.*]] = "tfl.add"(%[[OLD]], %row)
// ROW-NEXT: "tfl.dynamic_update_slice"(%total, %[[SUM]],
func.func @one_row_into_a_sum(%total: tensor<100x64xf32>, %row: tensor<1x64xf32>, %corner: tensor<2xi32>) -> tensor<100x64xf32> {
  %zeros = "tf.ZerosLike"(%total) : (tensor<100x64xf32>) -> tensor<100x64xf32>
  %0 = "tf.XlaDynamicUpdateSlice"(%zeros, %row, %corner) : (tensor<100x64xf32>, tensor<1x64xf32>, tensor<2xi32>) -> tensor<100x64xf32>
  %1 = "tf.AddV2"(%0, %total) : (tensor<100x64xf32>, tensor<100x64xf32>) -> tensor<100x64xf32>
  return %1 : tensor<100x64xf32>
}
