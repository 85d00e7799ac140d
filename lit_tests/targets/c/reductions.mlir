// RUN: gradlower compile %s --signature f --target c -o %t.mlir && filecheck %s < %t.mlir

// CHECK: %[[Z:.*]] = "nest.contract"(%x, %y) <{equation = "ki,kj->ij"}>
// CHECK: "nest.reduce"(%[[Z]]) <{axes = [0 : i64], by = "add"}>
func.func @f(%x: tensor<2x3xf32>, %y: tensor<2x4xf32>) -> tensor<4xf32> {
  %0 = "tf.MatMul"(%x, %y) <{transpose_a = true}> : (tensor<2x3xf32>, tensor<2x4xf32>) -> tensor<3x4xf32>
  %1 = "tf.BiasAddGrad"(%0) : (tensor<3x4xf32>) -> tensor<4xf32>
  return %1 : tensor<4xf32>
}

// A small k takes one round for each place, and compares no element with every other.
// RUN: gradlower compile %s --signature best --target c -o %t.best.mlir && filecheck %s --check-prefix BEST < %t.best.mlir
// BEST-NOT: tensor<16x16
// BEST: "nest.reduce"{{.*}}by = "max"
// BEST-NOT: tensor<16x16
// BEST: "nest.reduce"{{.*}}by = "max"
// BEST-NOT: tensor<16x16
func.func @best(%x: tensor<16xf32>) -> tensor<2xi32> {
  %k = "tf.Const"() <{value = dense<2> : tensor<i32>}> : () -> tensor<i32>
  %0:2 = "tf.TopKV2"(%x, %k) : (tensor<16xf32>, tensor<i32>) -> (tensor<2xf32>, tensor<2xi32>)
  return %0#1 : tensor<2xi32>
}
