// RUN: gradlower opt %s --legalize-tfl | filecheck %s

// CHECK-LABEL: @shared_weights
// CHECK: %[[ROWS:.*]] = "tfl.reshape"(%x, {{.*}} -> tensor<?x4xf32>
// CHECK-NEXT: "tfl.batch_matmul"(%[[ROWS]], %w) {{.*}} -> tensor<?x5xf32>
// CHECK: "tfl.reshape"{{.*}} -> tensor<?x3x5xf32>
func.func @shared_weights(%x: tensor<?x3x4xf32>, %w: tensor<4x5xf32>) -> tensor<?x3x5xf32> {
  %0 = "tf.BatchMatMulV2"(%x, %w) : (tensor<?x3x4xf32>, tensor<4x5xf32>) -> tensor<?x3x5xf32>
  return %0 : tensor<?x3x5xf32>
}

// CHECK-LABEL: @shared_by_a_batch
// CHECK: %[[ALL:.*]] = "tfl.batch_matmul"{{.*}} (tensor<6x4xf32>, tensor<6x5xf32>) -> tensor<4x5xf32>
// CHECK-NEXT: return %[[ALL]]
func.func @shared_by_a_batch(%x: tensor<2x3x4xf32>, %dy: tensor<2x3x5xf32>) -> tensor<4x5xf32> {
  %batch = "tf.Const"() <{value = dense<0> : tensor<i32>}> : () -> tensor<i32>
  %0 = "tf.BatchMatMulV2"(%x, %dy) <{adj_x = true}> : (tensor<2x3x4xf32>, tensor<2x3x5xf32>) -> tensor<2x4x5xf32>
  %1 = "tf.Sum"(%0, %batch) : (tensor<2x4x5xf32>, tensor<i32>) -> tensor<4x5xf32>
  return %1 : tensor<4x5xf32>
}

// CHECK-LABEL: @shared_by_three_steps
// CHECK-NEXT: %[[X:.*]] = "tfl.concatenation"(%a, %b, %c)
// CHECK-NEXT: %[[DY:.*]] = "tfl.concatenation"(%b, %c, %a)
// CHECK-NEXT: %[[ALL:.*]] = "tfl.batch_matmul"(%[[X]], %[[DY]])
// CHECK-NEXT: return %[[ALL]]
func.func @shared_by_three_steps(%a: tensor<2x4xf32>, %b: tensor<2x4xf32>, %c: tensor<2x4xf32>) -> tensor<4x4xf32> {
  %0 = "tf.MatMul"(%a, %b) <{transpose_a = true}> : (tensor<2x4xf32>, tensor<2x4xf32>) -> tensor<4x4xf32>
  %1 = "tf.MatMul"(%b, %c) <{transpose_a = true}> : (tensor<2x4xf32>, tensor<2x4xf32>) -> tensor<4x4xf32>
  %2 = "tf.MatMul"(%c, %a) <{transpose_a = true}> : (tensor<2x4xf32>, tensor<2x4xf32>) -> tensor<4x4xf32>
  %3 = "tf.AddN"(%0, %1, %2) : (tensor<4x4xf32>, tensor<4x4xf32>, tensor<4x4xf32>) -> tensor<4x4xf32>
  return %3 : tensor<4x4xf32>
}

// CHECK-LABEL: @added_to_a_total
// CHECK-NEXT: %[[X:.*]] = "tfl.concatenation"(%a, %b)
// CHECK-NEXT: %[[DY:.*]] = "tfl.concatenation"(%b, %a)
// CHECK-NEXT: %[[BOTH:.*]] = "tfl.batch_matmul"(%[[X]], %[[DY]])
// CHECK-NEXT: "tfl.add"(%total, %[[BOTH]])
// CHECK-NEXT: return
func.func @added_to_a_total(%total: tensor<4x4xf32>, %a: tensor<2x4xf32>, %b: tensor<2x4xf32>) -> tensor<4x4xf32> {
  %0 = "tf.MatMul"(%a, %b) <{transpose_a = true}> : (tensor<2x4xf32>, tensor<2x4xf32>) -> tensor<4x4xf32>
  %1 = "tf.MatMul"(%b, %a) <{transpose_a = true}> : (tensor<2x4xf32>, tensor<2x4xf32>) -> tensor<4x4xf32>
  %2 = "tf.AddN"(%total, %0, %1) : (tensor<4x4xf32>, tensor<4x4xf32>, tensor<4x4xf32>) -> tensor<4x4xf32>
  return %2 : tensor<4x4xf32>
}
