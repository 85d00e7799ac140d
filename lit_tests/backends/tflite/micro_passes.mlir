// RUN: gradlower opt %s --target micro --check-legality --copy-outputs --reread-variables --dispatch-by-mode \
// RUN:   | filecheck %s

// The sum is legal, as its axis is a constant. A result that no op writes is copied.
// CHECK-LABEL: private @infer
// CHECK:       %[[SUM:.*]] = "tfl.sum"
// CHECK:       %[[COPY:.*]] = "tfl.reshape"(%x,
// CHECK-NEXT:  return %[[SUM]], %[[COPY]]
!row = tensor<256xf32>
func.func @infer(%x: !row) -> (tensor<f32>, !row) {
  %axis = "tfl.pseudo_const"() <{value = dense<0> : tensor<1xi32>}> : () -> tensor<1xi32>
  %0 = "tfl.sum"(%x, %axis) : (!row, tensor<1xi32>) -> tensor<f32>
  return %0, %x : tensor<f32>, !row
}

// The variable is read again for its distant use.
// CHECK-LABEL: private @train
// CHECK:       "tfl.read_variable"
// CHECK:       "tfl.tanh"
// CHECK-NEXT:  %[[AGAIN:.*]] = "tfl.read_variable"
// CHECK-NEXT:  "tfl.sub"(%[[AGAIN]],
!handle = tensor<!tf_type.resource<!row>>
func.func @train(%x: !row) {
  %v = "tfl.var_handle"() <{shared_name = "w"}> : () -> !handle
  %w = "tfl.read_variable"(%v) : (!handle) -> !row
  %0 = "tfl.mul"(%w, %x) : (!row, !row) -> !row
  %1 = "tfl.sin"(%0) : (!row) -> !row
  %2 = "tfl.sin"(%1) : (!row) -> !row
  %3 = "tfl.sin"(%2) : (!row) -> !row
  %4 = "tfl.sin"(%3) : (!row) -> !row
  %5 = "tfl.sin"(%4) : (!row) -> !row
  %6 = "tfl.sin"(%5) : (!row) -> !row
  %7 = "tfl.tanh"(%6) : (!row) -> !row
  %8 = "tfl.sub"(%w, %7) : (!row, !row) -> !row
  "tfl.assign_variable"(%v, %8) : (!handle, !row) -> ()
  return
}

// The first input picks the signature, and the two share the other.
// CHECK-LABEL: @main(%{{[^:]*}}: tensor<1xi32> {{[^%]*}}, %{{[^:]*}}: tensor<256xf32> {{[^%]*}}) ->
// CHECK-DAG:   "tfl.if"{{.*}}skip_infer
// CHECK-DAG:   "tfl.if"{{.*}}skip_train
