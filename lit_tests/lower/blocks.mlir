// RUN: gradlower compile %s -o %t.mlir && filecheck %s < %t.mlir

// An unknown batch size needs no arithmetic at run time, after the check of the input.
// CHECK: "tfl.concatenation"{{.*}} -> tensor<0x?x4x6x1xi32>
// CHECK-NOT: tfl.shape
// CHECK: "tfl.transpose"{{.*}} -> tensor<?x2x3x2x2x1xf32>
// CHECK-NOT: tfl.shape
func.func @f(%x: tensor<?x4x6x1xf32>) -> tensor<?x2x3x4xf32> {
  %y = "tf.SpaceToDepth"(%x) <{block_size = 2 : i64}> : (tensor<?x4x6x1xf32>) -> tensor<?x2x3x4xf32>
  return %y : tensor<?x2x3x4xf32>
}
