// RUN: gradlower compile %s --target micro -o %t.mlir && filecheck %s < %t.mlir
// RUN: gradlower compile %s --target c -o %t.c

// CHECK: "tfl.gather"(%x,
func.func @f(%x: tensor<1x6x7x2xf32>, %begin: tensor<4xi32>, %end: tensor<4xi32>) -> tensor<1x3x3x2xf32> {
  %strides = "tf.Const"() <{value = dense<1> : tensor<4xi32>}> : () -> tensor<4xi32>
  %size = "tf.Const"() <{value = dense<3> : tensor<2xi32>}> : () -> tensor<2xi32>
  %window = "tf.StridedSlice"(%x, %begin, %end, %strides) <{begin_mask = 9 : i64, end_mask = 9 : i64}>
    : (tensor<1x6x7x2xf32>, tensor<4xi32>, tensor<4xi32>, tensor<4xi32>) -> tensor<1x?x?x2xf32>
  %y = "tf.ResizeBilinear"(%window, %size) <{half_pixel_centers = true}>
    : (tensor<1x?x?x2xf32>, tensor<2xi32>) -> tensor<1x3x3x2xf32>
  return %y : tensor<1x3x3x2xf32>
}
