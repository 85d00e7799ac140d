// RUN: gradlower compile %s --target c -o %t.mlir && filecheck %s < %t.mlir

// CHECK: %[[Z:.*]] = "nest.contract"(%x, %y) <{equation = "ki,kj->ij"}>
// CHECK: "nest.reduce"(%[[Z]]) <{axes = [0 : i64], by = "add"}>
func.func @f(%x: tensor<2x3xf32>, %y: tensor<2x4xf32>) -> tensor<4xf32> {
  %0 = "tf.MatMul"(%x, %y) <{transpose_a = true}> : (tensor<2x3xf32>, tensor<2x4xf32>) -> tensor<3x4xf32>
  %1 = "tf.BiasAddGrad"(%0) : (tensor<3x4xf32>) -> tensor<4xf32>
  return %1 : tensor<4xf32>
}
