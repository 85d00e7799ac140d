// RUN: gradlower compile %s --target c -o %t.mlir && filecheck %s < %t.mlir

// The windows are a view of the image, and no copy of it.
// CHECK: "nest.view"(%x) <{sizes = [1 : i64, 3 : i64, 3 : i64, 3 : i64, 3 : i64, 2 : i64], strides = [50 : i64, 10 : i64, 2 : i64, 10 : i64, 2 : i64, 1 : i64]}>
// CHECK: "nest.contract"({{.*}}) <{equation = "nXYxygc,nXYgk->xycgk"}>
func.func @f(%x: tensor<1x5x5x2xf32>, %dy: tensor<1x3x3x4xf32>) -> tensor<3x3x2x4xf32> {
  %sizes = "tf.Const"() <{value = dense<[3, 3, 2, 4]> : tensor<4xi32>}> : () -> tensor<4xi32>
  %0 = "tf.Conv2DBackpropFilter"(%x, %sizes, %dy) <{padding = "VALID", strides = [1, 1, 1, 1]}>
    : (tensor<1x5x5x2xf32>, tensor<4xi32>, tensor<1x3x3x4xf32>) -> tensor<3x3x2x4xf32>
  return %0 : tensor<3x3x2x4xf32>
}
