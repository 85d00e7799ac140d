// RUN: gradlower opt %s --lower-gradients --simplify | filecheck %s

// The new ops take the device and the remarks, but not the types that older TensorFlow restates.
// CHECK-LABEL: @lowered
// CHECK-NEXT: "tf.Mul"(%y, %y) {device = "/gpu:1", acme.stage = 2 : i64} :
// CHECK-NEXT: "tf.Const"() {{.*}} {device = "/gpu:1", acme.stage = 2 : i64} :
// CHECK-NEXT: "tf.Sub"{{.*}} {device = "/gpu:1", acme.stage = 2 : i64} :
// CHECK-NEXT: "tf.Mul"{{.*}} {device = "/gpu:1", acme.stage = 2 : i64} :
func.func @lowered(%y: tensor<4xf32>, %dy: tensor<4xf32>) -> tensor<4xf32> {
  %0 = "tf.TanhGrad"(%y, %dy) {T = f32, device = "/gpu:1", acme.stage = 2} : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// Equal ops merge on one device only, and no rule joins ops across two.
// CHECK-LABEL: @placed
// CHECK-NEXT: [[A:%\d+]] = "tf.Neg"(%x) {device = "/cpu:0"}
// CHECK-NEXT: [[B:%\d+]] = "tf.Neg"(%x) {device = "/gpu:0"}
// CHECK-NEXT: [[C:%\d+]] = "tf.Neg"([[A]]) {device = "/gpu:0"}
// CHECK-NEXT: return [[A]], [[B]], [[B]], [[C]]
func.func @placed(%x: tensor<4xf32>) -> (tensor<4xf32>, tensor<4xf32>, tensor<4xf32>, tensor<4xf32>) {
  %0 = "tf.Neg"(%x) {device = "/cpu:0"} : (tensor<4xf32>) -> tensor<4xf32>
  %1 = "tf.Neg"(%x) {device = "/gpu:0"} : (tensor<4xf32>) -> tensor<4xf32>
  %2 = "tf.Neg"(%x) {device = "/gpu:0"} : (tensor<4xf32>) -> tensor<4xf32>
  %3 = "tf.Neg"(%0) {device = "/gpu:0"} : (tensor<4xf32>) -> tensor<4xf32>
  return %0, %1, %2, %3 : tensor<4xf32>, tensor<4xf32>, tensor<4xf32>, tensor<4xf32>
}
