// RUN: gradlower opt %s --split-input-file --verify-diagnostics --target micro --drop-file-signatures \
// RUN:   --check-input-ranks --check-inputs-allocatable --lower-state --check-tf-ops-gone --check-legality

func.func @save(%path: tensor<!tf_type.string>) {
  // expected-error @+1 {{the signature 'save' uses 'Save'}}
  "tf.Save"(%path) : (tensor<!tf_type.string>) -> ()
  return
}

// -----

// expected-error @+1 {{export it as a tensor of known rank}}
func.func @unranked(%x: tensor<*xf32>) {
  return
}

// -----

// expected-error @+1 {{micro takes static shapes only}}
func.func @batched(%x: tensor<?xf32>) {
  return
}

// -----

!handle = tensor<!tf_type.resource<tensor<f32>>>
func.func @not_inlined() {
  %v = "tf.VarHandleOp"() <{shared_name = "w"}> : () -> !handle
  // expected-error @+1 {{run --inline first}}
  %0 = func.call @read(%v) : (!handle) -> tensor<f32>
  return
}
func.func private @read(%v: !handle) -> tensor<f32> {
  %0 = "tf.ReadVariableOp"(%v) : (!handle) -> tensor<f32>
  return %0 : tensor<f32>
}

// -----

func.func @not_converted(%x: tensor<2xf32>) -> tensor<2xf32> {
  // expected-error @+1 {{cannot lower 'tf.Exp' for micro}}
  %0 = "tf.Exp"(%x) : (tensor<2xf32>) -> tensor<2xf32>
  return %0 : tensor<2xf32>
}

// -----

func.func @computed_axis(%x: tensor<2xf32>, %axis: tensor<1xi32>) -> tensor<f32> {
  // expected-error @+1 {{'tfl.sum' needs a constant as operand 1}}
  %0 = "tfl.sum"(%x, %axis) : (tensor<2xf32>, tensor<1xi32>) -> tensor<f32>
  return %0 : tensor<f32>
}
