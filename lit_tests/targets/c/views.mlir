// RUN: gradlower compile %s --target c -o %t.mlir && filecheck %s < %t.mlir

// CHECK: %[[T:.*]] = "nest.view"(%x) <{sizes = [3 : i64, 2 : i64], strides = [1 : i64, 3 : i64]}>
// CHECK: "nest.update"(%{{.*}}, %[[T]]) <{by = "set", offset = 4 : i64, strides = [3 : i64, 1 : i64]}>
func.func @f(%x: tensor<2x3xf32>) -> tensor<4x3xf32> {
  %order = "tf.Const"() <{value = dense<[1, 0]> : tensor<2xi32>}> : () -> tensor<2xi32>
  %margins = "tf.Const"() <{value = dense<[[1, 0], [1, 0]]> : tensor<2x2xi32>}> : () -> tensor<2x2xi32>
  %0 = "tf.Transpose"(%x, %order) : (tensor<2x3xf32>, tensor<2xi32>) -> tensor<3x2xf32>
  %1 = "tf.Pad"(%0, %margins) : (tensor<3x2xf32>, tensor<2x2xi32>) -> tensor<4x3xf32>
  return %1 : tensor<4x3xf32>
}
