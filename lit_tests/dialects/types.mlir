// RUN: gradlower opt %s --lower-gradients --simplify | filecheck %s

// Inner types are inferred. A function's signature stays, and so does all about an unknown op.
// CHECK-LABEL: @inference(%x: tensor<?x4xf32>) -> tensor<*xf32>
// CHECK-NEXT: "tf.Exp"(%x) : (tensor<?x4xf32>) -> tensor<?x4xf32>
// CHECK-NEXT: "tf.Neg"({{.*}}) : (tensor<?x4xf32>) -> tensor<*xf32>
// CHECK-NEXT: "tf.Mystery"({{.*}}) <{level = 3 : i64}> {shape = #tf_type.shape<?x4>} : (tensor<*xf32>) -> tensor<*xf32>
// CHECK-NEXT: "acme.log"() {text = dense<["a", "b>"]> : tensor<2x!tf_type.string>}
func.func @inference(%x: tensor<?x4xf32>) -> tensor<*xf32> {
  %0 = "tf.Exp"(%x) : (tensor<?x4xf32>) -> tensor<*xf32>
  %1 = "tf.Neg"(%0) : (tensor<*xf32>) -> tensor<*xf32>
  %2 = "tf.Mystery"(%1) <{level = 3 : i64}> {shape = #tf_type.shape<?x4>} : (tensor<*xf32>) -> tensor<*xf32>
  "acme.log"() {text = dense<["a", "b>"]> : tensor<2x!tf_type.string>} : () -> ()
  return %2 : tensor<*xf32>
}

// CHECK-LABEL: @restated
// CHECK-NEXT: "tf.Cast"(%x) {{.*}} (tensor<2xf32>) -> tensor<*xf32>
func.func @restated(%x: tensor<2xf32>) -> tensor<*xf32> {
  %0 = "tf.Identity"(%x) : (tensor<2xf32>) -> tensor<*xf32>
  return %0 : tensor<*xf32>
}

// CHECK-LABEL: @inside_an_unknown_region
// CHECK: "acme.scope"
// CHECK-NOT: TanhGrad
// CHECK: "acme.yield"
func.func @inside_an_unknown_region(%y: tensor<2xf32>) {
  "acme.scope"() ({
    %0 = "tf.TanhGrad"(%y, %y) : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
    "acme.yield"(%0) : (tensor<2xf32>) -> ()
  }) : () -> ()
  return
}

// CHECK-LABEL: @older_spelling
// CHECK-NEXT: "tf.MatMul"(%x, %x) <{transpose_a = true}> {T = f32, device = ""}
func.func @older_spelling(%x: tensor<2x3xf32>) -> tensor<3x3xf32> {
  %0 = "tf.MatMul"(%x, %x) {T = f32, device = "", transpose_a = true} : (tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<3x3xf32>
  return %0 : tensor<3x3xf32>
}
