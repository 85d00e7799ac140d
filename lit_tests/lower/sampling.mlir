// RUN: gradlower compile %s -o %t.mlir 2>&1 | filecheck %s --check-prefix=NOTICE
// RUN: filecheck %s < %t.mlir

// NOTICE: the same distribution as TensorFlow's, but other values
// CHECK:  shared_name = "random_state"
// CHECK:  "tfl.topk_v2"
// CHECK:  "tfl.gather"(%x,
func.func @main(%x: tensor<5x2xf32>) -> tensor<5x2xf32> {
  %y = "tf.RandomShuffle"(%x) <{seed = 1 : i64}> : (tensor<5x2xf32>) -> tensor<5x2xf32>
  return %y : tensor<5x2xf32>
}
