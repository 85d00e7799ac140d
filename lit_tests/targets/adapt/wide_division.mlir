// RUN: gradlower compile %s -o %t.mlir && filecheck %s < %t.mlir

// A quotient of i64 is three guesses in floats, and a rest that the remainder makes exact.
// CHECK-COUNT-3: "tfl.div"{{.*}} -> tensor<4xf32>
// CHECK: "tfl.floor_mod"{{.*}} -> tensor<4xi64>
// CHECK: "tfl.round"
func.func @f(%a: tensor<4xi64>, %b: tensor<4xi64>) -> tensor<4xi64> {
  %y = "tf.FloorDiv"(%a, %b) : (tensor<4xi64>, tensor<4xi64>) -> tensor<4xi64>
  return %y : tensor<4xi64>
}
