// RUN: gradlower opt %s --lower-until-legal | filecheck %s

// CHECK-LABEL: @in_top_k
// CHECK: "tf.Greater"(%scores,
// CHECK: "tf.Less"
func.func @in_top_k(%scores: tensor<?x3xf32>, %labels: tensor<?xi32>, %k: tensor<i32>) -> tensor<?xi1> {
  %0 = "tf.InTopKV2"(%scores, %labels, %k) : (tensor<?x3xf32>, tensor<?xi32>, tensor<i32>) -> tensor<?xi1>
  return %0 : tensor<?xi1>
}
