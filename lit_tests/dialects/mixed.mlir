// RUN: gradlower opt %s --split-input-file --verify-diagnostics --lower-gradients -o %t
// RUN: gradlower opt %t --split-input-file --strict | filecheck %s

// CHECK-LABEL: @structured
// CHECK: arith.constant dense<{{.*}}> : vector<2xf32>
// CHECK: arith.constant dense<[1, 2]> : tensor<2xindex>
// CHECK: scf.for
// CHECK-NOT: TanhGrad
// CHECK: math.exp
// CHECK: tensor.extract
func.func @structured(%y: tensor<? x f32>, %dy: tensor<?x f32>, %n: index) -> f32 {
  %zero = arith.constant 0 : index
  %one = arith.constant 1 : index
  %pair = arith.constant dense<[1.0, 2.0]> : vector<2xf32>
  %places = arith.constant dense<[1, 2]> : tensor<2xindex>
  %last = scf.for %i = %zero to %n step %one iter_args(%d = %dy) -> (tensor<?xf32>) {
    %next = "tf.TanhGrad"(%y, %d) : (tensor<?xf32>, tensor<?xf32>) -> tensor<?xf32>
    scf.yield %next : tensor<?xf32>
  }
  %grown = math.exp %last : tensor<?xf32>
  %first = tensor.extract %grown[%zero] : tensor<?xf32>
  return %first : f32
}

// -----

// CHECK-LABEL: @branching
// CHECK: cf.cond_br
// CHECK-NOT: SigmoidGrad
func.func @branching(%c: i1, %y: tensor<2xf32>) -> tensor<2xf32> {
  cf.cond_br %c, ^backward, ^done(%y : tensor<2xf32>)
^backward:
  %0 = "tf.SigmoidGrad"(%y, %y) : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
  cf.br ^done(%0 : tensor<2xf32>)
^done(%r: tensor<2xf32>):
  return %r : tensor<2xf32>
}

// -----

// A rule that needs a constant takes one of `arith`.
// CHECK-LABEL: @constants
// CHECK: "tf.Const"() <{value = dense<[128, 10]> : tensor<2xi32>}>
// CHECK: #tf_type<tensor_proto : "0x74"> : tensor<!tf_type.variant>
// CHECK-NOT: AvgPoolGrad
func.func @constants(%dy: tensor<1x2x2x1xf32>) -> tensor<*xf32> {
  %0 = "tf.Const"() {value = #tf_type<tensor_proto : "0x74656E736F725F636F6E74656E743A20225C3230305C305C305C305C6E5C305C305C3022"> : tensor<2xi32>} : () -> tensor<2xi32>
  %1 = "tf.Const"() {value = #tf_type<tensor_proto : "0x74"> : tensor<!tf_type.variant>} : () -> tensor<!tf_type.variant>
  %shape = arith.constant dense<[1, 4, 4, 1]> : tensor<4xi32>
  %2 = "tf.AvgPoolGrad"(%shape, %dy) {ksize = [1, 2, 2, 1], strides = [1, 2, 2, 1], padding = "VALID"} : (tensor<4xi32>, tensor<1x2x2x1xf32>) -> tensor<*xf32>
  return %2 : tensor<*xf32>
}

// -----

// A dialect with no custom form in the text is not loaded, so nothing of it is refused or respelt.
// CHECK: "arith.addf"({{.*}}) <{newer = true}>
func.func @generic(%x: f32) -> f32 {
  %0 = "arith.addf"(%x, %x) <{newer = true}> : (f32, f32) -> f32
  return %0 : f32
}

// -----

func.func @unreadable(%x: i32) {
  // expected-error @+1 {{'arith.addf' is ill-formed}}
  %0 = arith.addf %x, %x : i32
  return
}

// -----

func.func @ill_typed(%x: i32, %c: i1, %y: tensor<2xf32>) {
  // expected-error @+1 {{'scf.if' is ill-formed}}
  "scf.if"(%x) ({ scf.yield }, {}) : (i32) -> ()
  scf.if %c {
    // expected-error @+1 {{declared as tensor<3xf32>}}
    %1 = "tf.Neg"(%y) : (tensor<2xf32>) -> tensor<3xf32>
  }
  // expected-error @+1 {{'tf.WhileRegion' has a region that yields 0 values, not 1}}
  %2 = "tf.WhileRegion"(%y) ({
  ^bb0(%a: tensor<2xf32>):
    "tf.Yield"(%a) : (tensor<2xf32>) -> ()
  }, {
  ^bb0(%a: tensor<2xf32>):
    "tf.Yield"() : () -> ()
  }) : (tensor<2xf32>) -> tensor<2xf32>
  return
}
