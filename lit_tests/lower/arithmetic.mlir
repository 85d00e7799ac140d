// RUN: gradlower opt %s --legalize-tfl | filecheck %s

// CHECK-LABEL: @products_and_sums
// CHECK-NEXT: %[[P:.*]] = "tfl.batch_matmul"(%a, %b) <{adj_x = false, adj_y = true,
// CHECK-NEXT: %[[S:.*]] = "tfl.add"(%[[P]], %a)
// CHECK-NEXT: "tfl.add"(%[[S]], %b)
func.func @products_and_sums(%a: tensor<2x2xf32>, %b: tensor<2x2xf32>) -> tensor<2x2xf32> {
  %0 = "tf.MatMul"(%a, %b) <{grad_a = true, transpose_b = true}> : (tensor<2x2xf32>, tensor<2x2xf32>) -> tensor<2x2xf32>
  %1 = "tf.AddN"(%0, %a, %b) : (tensor<2x2xf32>, tensor<2x2xf32>, tensor<2x2xf32>) -> tensor<2x2xf32>
  return %1 : tensor<2x2xf32>
}
