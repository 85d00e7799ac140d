// RUN: gradlower compile %s --target c -o %t.mlir 2>&1 | filecheck %s --check-prefix NOTICE
// RUN: filecheck %s < %t.mlir

// NOTICE: a random op without a seed gets a fixed one
// CHECK: "nest.iota"() <{size = 2 : i64}>
// CHECK: "nest.bit_xor"
func.func @f() -> tensor<8xf32> {
  %shape = "tf.Const"() <{value = dense<8> : tensor<1xi32>}> : () -> tensor<1xi32>
  %0 = "tf.RandomUniform"(%shape) : (tensor<1xi32>) -> tensor<8xf32>
  return %0 : tensor<8xf32>
}
