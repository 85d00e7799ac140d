// RUN: gradlower compile %s -o %t.mlir && filecheck %s < %t.mlir

// Axes become i32 even where the data is i64 too.
// CHECK: "tfl.sum"{{.*}}(tensor<2x3xi64>, tensor<i32>)
func.func @f(%x: tensor<2x3xi64>) -> tensor<2xi64> {
  %axis = "tf.Const"() <{value = dense<1> : tensor<i64>}> : () -> tensor<i64>
  %y = "tf.Sum"(%x, %axis) : (tensor<2x3xi64>, tensor<i64>) -> tensor<2xi64>
  return %y : tensor<2xi64>
}
