// RUN: gradlower opt --rotate-loops %s | gradlower opt | filecheck %s

// The test of the large tensor moves, and the counter's stays.
// CHECK-LABEL: func.func @main
// CHECK:         %[[FIRST:.*]] = "tf.Less"
// CHECK:         "tf.While"(%i, %x, %[[FIRST]])
// CHECK-LABEL: func.func private @cond
// CHECK-NOT:     "tf.Max"
// CHECK:         "tf.LogicalAnd"
// CHECK-LABEL: func.func private @body
// CHECK:         "tf.Max"
func.func @main(%i: tensor<i32>, %x: tensor<5000xf32>) -> tensor<5000xf32> {
  %n, %y = "tf.While"(%i, %x) {cond = @cond, body = @body, is_stateless = true}
      : (tensor<i32>, tensor<5000xf32>) -> (tensor<i32>, tensor<5000xf32>)
  func.return %y : tensor<5000xf32>
}
func.func private @cond(%i: tensor<i32>, %x: tensor<5000xf32>) -> tensor<i1> {
  %zero = "tf.Const"() {value = dense<0> : tensor<i32>} : () -> tensor<i32>
  %limit = "tf.Const"() {value = dense<10.0> : tensor<f32>} : () -> tensor<f32>
  %most = "tf.Max"(%x, %zero) : (tensor<5000xf32>, tensor<i32>) -> tensor<f32>
  %is_small = "tf.Less"(%most, %limit) : (tensor<f32>, tensor<f32>) -> tensor<i1>
  %has_steps = "tf.Greater"(%i, %zero) : (tensor<i32>, tensor<i32>) -> tensor<i1>
  %both = "tf.LogicalAnd"(%is_small, %has_steps) : (tensor<i1>, tensor<i1>) -> tensor<i1>
  func.return %both : tensor<i1>
}
func.func private @body(%i: tensor<i32>, %x: tensor<5000xf32>) -> (tensor<i32>, tensor<5000xf32>) {
  %one = "tf.Const"() {value = dense<1> : tensor<i32>} : () -> tensor<i32>
  %left = "tf.Sub"(%i, %one) : (tensor<i32>, tensor<i32>) -> tensor<i32>
  %y = "tf.Exp"(%x) : (tensor<5000xf32>) -> tensor<5000xf32>
  func.return %left, %y : tensor<i32>, tensor<5000xf32>
}

// A loop whose functions have another user stays as it is.
// CHECK-LABEL: func.func @shares_a_body
// CHECK-NEXT:    "tf.While"(%x)
func.func @shares_a_body(%x: tensor<5000xi1>) -> tensor<5000xi1> {
  %y = "tf.While"(%x) {cond = @any, body = @flip, is_stateless = true} : (tensor<5000xi1>) -> tensor<5000xi1>
  %z = func.call @flip(%y) : (tensor<5000xi1>) -> tensor<5000xi1>
  func.return %z : tensor<5000xi1>
}
func.func private @any(%x: tensor<5000xi1>) -> tensor<i1> {
  %zero = "tf.Const"() {value = dense<0> : tensor<i32>} : () -> tensor<i32>
  %any = "tf.Any"(%x, %zero) : (tensor<5000xi1>, tensor<i32>) -> tensor<i1>
  func.return %any : tensor<i1>
}
func.func private @flip(%x: tensor<5000xi1>) -> tensor<5000xi1> {
  %y = "tf.LogicalNot"(%x) : (tensor<5000xi1>) -> tensor<5000xi1>
  func.return %y : tensor<5000xi1>
}
