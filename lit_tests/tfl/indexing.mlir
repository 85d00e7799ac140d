// RUN: gradlower compile %s -o %t.mlir && filecheck %s < %t.mlir

// An index that is out of range stays an error, so the builtin does the lookup.
// CHECK: "tfl.gather_nd"(%x, %indices)
func.func @f(%x: tensor<3x4xf32>, %indices: tensor<5x2xi64>) -> tensor<5xf32> {
  %y = "tf.GatherNd"(%x, %indices) <{bad_indices_policy = ""}> : (tensor<3x4xf32>, tensor<5x2xi64>) -> tensor<5xf32>
  return %y : tensor<5xf32>
}
