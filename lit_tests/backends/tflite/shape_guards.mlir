// RUN: gradlower compile %s -o %t.mlir && filecheck %s < %t.mlir

// The second input takes its rows from the first, and the third may have any shape.
// CHECK-DAG:  %[[X:.*]] = "tfl.shape"(%x)
// CHECK-DAG:  %[[Y:.*]] = "tfl.shape"(%y)
// CHECK:      "tfl.concatenation"({{.*}}, %[[Y]], %[[X]])
// CHECK:      "tfl.concatenation"{{.*}} -> tensor<0x?x3xi32>
// CHECK-NEXT: "tfl.neg"
func.func @f(%x: tensor<?x2xf32>, %y: tensor<?x3xf32>, %z: tensor<?xf32> {gradlower.shape_like_any})
    -> tensor<?xf32> attributes {gradlower.same_rows = [0, 1]} {
  %0 = "tf.Neg"(%z) : (tensor<?xf32>) -> tensor<?xf32>
  return %0 : tensor<?xf32>
}
