// RUN: gradlower opt %s --split-input-file --verify-diagnostics --lower-gradients --print-debuginfo | filecheck %s

// CHECK: func.func @old(%v: tensor<!tf_type.resource<tensor<2xf32>>>
// CHECK-NEXT: #tf_type.shape<2>
func @old(%v: tensor<!tf.resource<tensor<2xf32>>>, %x: tensor<?xf32>) {
  %0 = "tf.EnsureShape"(%x) {shape = #tf.shape<2>} : (tensor<?xf32>) -> tensor<2xf32>
  return
}

// -----

// CHECK: "acme.a"{{.*}}"m.py":1:2]
// CHECK: "acme.b"{{.*}}fused<"why">[{{.*}}"m.py":5:6{{.*}}"m.py":7:0 at {{.*}}"m.py":8:0
"acme.a"() : () -> () loc("m.py":1:2 to 3:4)
"acme.b"() : () -> () loc(fused<"why">["m.py":5:6 to :9, callsite("m.py":7 at "m.py":8)])

// -----

// CHECK: "tfl.add"
!q = tensor<2x!quant.uniform<i8:f32, 0.1:-1>>
func.func @quantized(%x: !q) -> !q {
  %0 = "tfl.add"(%x, %x) {fused_activation_function = "NONE"} : (!q, !q) -> !q
  return %0 : !q
}

// -----

// CHECK: module @inner
module {
  module @inner {
    func.func private @g()
    func.func @f() {
      func.call @g() : () -> ()
      return
    }
  }
}

// -----

%y = "acme.source"() : () -> tensor<2xf32>
// expected-error @+1 {{outside a function}}
%0 = "tf.TanhGrad"(%y, %y) : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>

// -----

// expected-error @+1 {{'acme.constant' is read only in the generic form}}
%0 = acme.constant dense<1.0> : tensor<2xf32>

// -----

// expected-error @+1 {{export with pass_pipeline='tf-standard-pipeline'}}
tf_executor.graph {
}

// -----

// expected-error @+1 {{unexpected character '\xa0'}}
%0 = "acme.source"() : () -> tensor<2xf32>
