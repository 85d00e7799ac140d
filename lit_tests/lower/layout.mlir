// RUN: gradlower opt %s --legalize-tfl | filecheck %s

// Two changes of shape are one reshape, and its unknown size needs no arithmetic at run time.
// CHECK-LABEL: @new_axes
// CHECK-NEXT: dense<[-1, 3, 1]>
// CHECK-NEXT: "tfl.reshape"(%x,
// CHECK-NEXT: return
func.func @new_axes(%x: tensor<?x1x3xf32>) -> tensor<?x3x1xf32> {
  %last = "tf.Const"() <{value = dense<-1> : tensor<i32>}> : () -> tensor<i32>
  %0 = "tf.Squeeze"(%x) <{squeeze_dims = [1]}> : (tensor<?x1x3xf32>) -> tensor<?x3xf32>
  %1 = "tf.ExpandDims"(%0, %last) : (tensor<?x3xf32>, tensor<i32>) -> tensor<?x3x1xf32>
  return %1 : tensor<?x3x1xf32>
}

// CHECK-LABEL: @one_hot_of_any_depth
// CHECK: "tfl.range"({{.*}}, %depth,
// CHECK: "tfl.equal"
func.func @one_hot_of_any_depth(%ids: tensor<2xi32>, %depth: tensor<i32>, %on: tensor<f32>, %off: tensor<f32>) -> tensor<2x?xf32> {
  %0 = "tf.OneHot"(%ids, %depth, %on, %off) : (tensor<2xi32>, tensor<i32>, tensor<f32>, tensor<f32>) -> tensor<2x?xf32>
  return %0 : tensor<2x?xf32>
}
