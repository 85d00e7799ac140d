// RUN: gradlower compile %s -o %t.mlir && filecheck %s < %t.mlir

// A scalar counts by its value, and any other tensor by having elements.
// CHECK-DAG: "tfl.not_equal"(%scalar,
// CHECK-DAG: dense<true>
func.func @f(%scalar: tensor<f32>, %vector: tensor<2xf32>) -> (tensor<i1>, tensor<i1>) {
  %0 = "tf.ToBool"(%scalar) : (tensor<f32>) -> tensor<i1>
  %1 = "tf.ToBool"(%vector) : (tensor<2xf32>) -> tensor<i1>
  return %0, %1 : tensor<i1>, tensor<i1>
}
