// RUN: gradlower compile %s -o %t.mlir && filecheck %s < %t.mlir

// A stateful op reads and advances a variable. Only the initializer uses the builtin, for a seed.
// CHECK-LABEL: @main
// CHECK:       shared_name = "random_state"
// CHECK-NOT:   tfl.random_uniform
// CHECK:       "tfl.assign_variable"
// CHECK-NOT:   tfl.random_uniform
// CHECK-LABEL: func.func private @initialize
// CHECK:       "tfl.random_uniform"
func.func @main(%sizes: tensor<2xi32>) -> tensor<?x?xf32> {
  %y = "tf.RandomUniform"(%sizes) : (tensor<2xi32>) -> tensor<?x?xf32>
  return %y : tensor<?x?xf32>
}
