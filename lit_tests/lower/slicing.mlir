// RUN: gradlower compile %s -o %t.mlir && filecheck %s < %t.mlir

// The gradient of x[:, -1] is one padding.
// CHECK: dense<{{\[\[}}0, 0], [4, 0]]>
// CHECK: "tfl.pad"
// CHECK-NEXT: return
func.func @f(%dy: tensor<2xf32>) -> tensor<2x5xf32> {
  %shape = "tf.Const"() <{value = dense<[2, 5]> : tensor<2xi32>}> : () -> tensor<2xi32>
  %begin = "tf.Const"() <{value = dense<[0, -1]> : tensor<2xi32>}> : () -> tensor<2xi32>
  %end = "tf.Const"() <{value = dense<0> : tensor<2xi32>}> : () -> tensor<2xi32>
  %strides = "tf.Const"() <{value = dense<1> : tensor<2xi32>}> : () -> tensor<2xi32>
  %y = "tf.StridedSliceGrad"(%shape, %begin, %end, %strides, %dy) <{begin_mask = 1 : i64, end_mask = 1 : i64, shrink_axis_mask = 2 : i64}> : (tensor<2xi32>, tensor<2xi32>, tensor<2xi32>, tensor<2xi32>, tensor<2xf32>) -> tensor<2x5xf32>
  return %y : tensor<2x5xf32>
}
