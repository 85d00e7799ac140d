// RUN: gradlower opt %s --pin-label-reshapes --simplify --guard-input-shapes | filecheck %s
// RUN: not gradlower opt %s --narrow-integers 2>&1 | filecheck %s --check-prefix UNKNOWN

// The labels may have any shape, so only the other input has a guard. Their reshape counts them.
// CHECK-NOT: "tfl.shape"(%labels)
// CHECK:     "tfl.shape"(%x)
// CHECK-NOT: "tfl.shape"(%labels)
// CHECK:     "tfl.reshape"(%labels,

// UNKNOWN: error: the pass 'narrow-integers' cannot go on: a size is not known until run time
func.func @f(%x: tensor<?xf32>, %labels: tensor<?xi64> {gradlower.shape_like_any}) -> tensor<?xi64> {
  %rows = "tf.Shape"(%x) : (tensor<?xf32>) -> tensor<1xi32>
  %0 = "tf.Reshape"(%labels, %rows) : (tensor<?xi64>, tensor<1xi32>) -> tensor<?xi64>
  return %0 : tensor<?xi64>
}
