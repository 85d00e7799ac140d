// An error without a comment fails, and so does a comment without an error.
// RUN: not gradlower opt %s --split-input-file --verify-diagnostics 2>&1 | filecheck %s

// CHECK: verify_diagnostics.mlir:8:3: error: unexpected error: 'tf.Exp' takes 1 operand
// CHECK-NEXT: %0 = "tf.Exp"()
// CHECK-NEXT: ^
func.func @unexpected() {
  %0 = "tf.Exp"() : () -> tensor<f32>
  return
}

// -----

// CHECK: verify_diagnostics.mlir:15:6: error: expected error "trouble" was not produced
  // expected-error @below {{trouble}}
func.func @fine() {
  return
}
