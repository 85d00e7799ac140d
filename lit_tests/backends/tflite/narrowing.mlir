// RUN: gradlower opt %s --narrow-integers | filecheck %s

// The input stays i64. Its bytes are read as pairs of i32, and the arithmetic is on the low words.
// CHECK-LABEL: @main(%x: tensor<2xi64>) -> tensor<2xf32>
// CHECK:       "tf.ReadVariableOp"{{.*}} -> tensor<2x2xi32>
// CHECK:       "tf.Mul"{{.*}} -> tensor<2xi32>
func.func @main(%x: tensor<2xi64>) -> tensor<2xf32> {
  %0 = "tf.Mul"(%x, %x) : (tensor<2xi64>, tensor<2xi64>) -> tensor<2xi64>
  %1 = "tf.Cast"(%0) : (tensor<2xi64>) -> tensor<2xf32>
  return %1 : tensor<2xf32>
}

// A result's shape need not be declared, if it can be inferred.
// CHECK-LABEL: @count() -> tensor<3xi64>
func.func @count() -> tensor<*xi64> {
  %0 = "tf.VarHandleOp"() <{shared_name = "count"}> : () -> tensor<!tf_type.resource<tensor<3xi64>>>
  %1 = "tf.ReadVariableOp"(%0) : (tensor<!tf_type.resource<tensor<3xi64>>>) -> tensor<*xi64>
  %2 = "tf.AddV2"(%1, %1) : (tensor<*xi64>, tensor<*xi64>) -> tensor<*xi64>
  return %2 : tensor<*xi64>
}
