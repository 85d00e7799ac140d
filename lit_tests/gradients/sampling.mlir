// RUN: gradlower grad %s | filecheck %s

// The order is drawn again from the same key.
// CHECK: "tf.TopKV2"
// CHECK: "tf.{{ScatterNd|UnsortedSegmentSum}}"
func.func @f(%x: tensor<5xf32>, %key: tensor<1xui64>, %counter: tensor<2xui64>) -> tensor<5xf32> {
  %philox = "tf.Const"() <{value = dense<1> : tensor<i32>}> : () -> tensor<i32>
  %y = "tf.StatelessShuffle"(%x, %key, %counter, %philox)
    : (tensor<5xf32>, tensor<1xui64>, tensor<2xui64>, tensor<i32>) -> tensor<5xf32>
  return %y : tensor<5xf32>
}
