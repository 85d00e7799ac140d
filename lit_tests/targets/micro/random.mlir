// RUN: gradlower compile %s --target micro -o %t.mlir 2>&1 | filecheck %s --check-prefix SAYS
// RUN: filecheck %s < %t.mlir

// SAYS: come from a hash and not from Philox
// CHECK-NOT: ui64
// CHECK: "tfl.div"{{.*}} -> tensor<8xi32>
// CHECK: "tfl.cast"{{.*}} -> tensor<8xf32>
func.func @f(%seed: tensor<2xi32>) -> tensor<8xf32> {
  %sizes = "tf.Const"() <{value = dense<8> : tensor<1xi32>}> : () -> tensor<1xi32>
  %0 = "tf.StatelessRandomUniform"(%sizes, %seed) : (tensor<1xi32>, tensor<2xi32>) -> tensor<8xf32>
  return %0 : tensor<8xf32>
}
