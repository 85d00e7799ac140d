// RUN: gradlower opt %s --raise-to-tf --store-random-streams | filecheck %s

// A draw reads its state and advances it. The state starts from the seeds.
// CHECK-LABEL: @main
// CHECK:       %[[STREAM:.*]] = "tf.VarHandleOp"{{.*}}shared_name = "random_state"
// CHECK:       "tf.ReadVariableOp"(%[[STREAM]])
// CHECK:       "tf.AssignVariableOp"(%[[STREAM]],
// CHECK:       "tf.Neg"
// CHECK-LABEL: private @initialize
// CHECK:       dense<[1, 0, 2]>
func.func @main() -> tensor<8xf32> {
  %shape = "tf.Const"() <{value = dense<8> : tensor<1xi32>}> : () -> tensor<1xi32>
  %0 = "tf.RandomUniform"(%shape) <{seed = 1 : i64, seed2 = 2 : i64}> : (tensor<1xi32>) -> tensor<8xf32>
  %1 = "tfl.neg"(%0) : (tensor<8xf32>) -> tensor<8xf32>
  return %1 : tensor<8xf32>
}
