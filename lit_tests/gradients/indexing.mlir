// RUN: gradlower grad %s | filecheck %s

// Rows that are read twice get a sum.
func.func @f(%x: tensor<3xf32>, %at: tensor<5xi32>) -> tensor<5xf32> {
  %y = "tf.Gather"(%x, %at) : (tensor<3xf32>, tensor<5xi32>) -> tensor<5xf32>
  return %y : tensor<5xf32>
}
// CHECK: "tf.UnsortedSegmentSum"
