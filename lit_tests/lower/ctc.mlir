// RUN: gradlower compile %s -o %t.mlir && filecheck %s < %t.mlir

// The frames are unrolled, and one product sums the states of each class.
// CHECK: "tfl.log_softmax"(%logits)
// CHECK: "tfl.batch_matmul"
// CHECK: return {{.*}} : tensor<2xf32>, tensor<3x2x5xf32>
func.func @f(%logits: tensor<3x2x5xf32>, %at: tensor<?x2xi64>, %labels: tensor<?xi32>, %lengths: tensor<2xi32>) -> (tensor<2xf32>, tensor<3x2x5xf32>) {
  %y:2 = "tf.CTCLoss"(%logits, %at, %labels, %lengths) : (tensor<3x2x5xf32>, tensor<?x2xi64>, tensor<?xi32>, tensor<2xi32>) -> (tensor<2xf32>, tensor<3x2x5xf32>)
  return %y#0, %y#1 : tensor<2xf32>, tensor<3x2x5xf32>
}
