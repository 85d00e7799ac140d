// RUN: gradlower opt %s --legalize-tfl | filecheck %s

// The builtin always sorts, which also serves a caller that does not ask for it.
// CHECK: "tfl.topk_v2"(%x, %{{.*}}) : (tensor<5xf32>, tensor<i32>) -> (tensor<2xf32>, tensor<2xi32>)
func.func @f(%x: tensor<5xf32>) -> (tensor<2xf32>, tensor<2xi32>) {
  %k = "tf.Const"() <{value = dense<2> : tensor<i32>}> : () -> tensor<i32>
  %values, %indices = "tf.TopKV2"(%x, %k) <{sorted = false}> : (tensor<5xf32>, tensor<i32>) -> (tensor<2xf32>, tensor<2xi32>)
  return %values, %indices : tensor<2xf32>, tensor<2xi32>
}
