// RUN: gradlower opt %s --lower-gradients --simplify | filecheck %s

// CHECK-LABEL: @dense
// CHECK: "tf.LogSoftmax"(%logits)
// CHECK: %[[LOSS:.*]] = "tf.Neg"
// CHECK: %[[P:.*]] = "tf.Softmax"(%logits)
// CHECK: %[[GRADIENT:.*]] = "tf.Sub"(%[[P]], %labels)
// CHECK: return %[[LOSS]], %[[GRADIENT]]
func.func @dense(%logits: tensor<?x3xf32>, %labels: tensor<?x3xf32>) -> (tensor<?xf32>, tensor<?x3xf32>) {
  %0:2 = "tf.SoftmaxCrossEntropyWithLogits"(%logits, %labels) : (tensor<?x3xf32>, tensor<?x3xf32>) -> (tensor<?xf32>, tensor<?x3xf32>)
  return %0#0, %0#1 : tensor<?xf32>, tensor<?x3xf32>
}

// CHECK-LABEL: @sparse_gradient_only
// CHECK: dense<[0, 1, 2]>
// CHECK: "tf.Equal"
// CHECK-NOT: "tf.LogSoftmax"
// CHECK: "tf.Sub"
func.func @sparse_gradient_only(%logits: tensor<2x3xf32>, %labels: tensor<2xi64>) -> tensor<2x3xf32> {
  %0:2 = "tf.SparseSoftmaxCrossEntropyWithLogits"(%logits, %labels) : (tensor<2x3xf32>, tensor<2xi64>) -> (tensor<2xf32>, tensor<2x3xf32>)
  return %0#1 : tensor<2x3xf32>
}
