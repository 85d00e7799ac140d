// RUN: gradlower opt %s --legalize-tfl | filecheck %s

// CHECK-LABEL: @frozen_dense_layer
// CHECK: %[[Y:.*]] = "tfl.fully_connected"(%x, {{.*}}fused_activation_function = "RELU"
// CHECK-NEXT: return %[[Y]]
func.func @frozen_dense_layer(%x: tensor<?x2xf32>) -> tensor<?x3xf32> {
  %w = "tf.Const"() <{value = dense<[[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]]> : tensor<2x3xf32>}> : () -> tensor<2x3xf32>
  %b = "tf.Const"() <{value = dense<[1.0, 2.0, 3.0]> : tensor<3xf32>}> : () -> tensor<3xf32>
  %0 = "tf.MatMul"(%x, %w) : (tensor<?x2xf32>, tensor<2x3xf32>) -> tensor<?x3xf32>
  %1 = "tf.BiasAdd"(%0, %b) : (tensor<?x3xf32>, tensor<3xf32>) -> tensor<?x3xf32>
  %2 = "tf.Relu"(%1) : (tensor<?x3xf32>) -> tensor<?x3xf32>
  return %2 : tensor<?x3xf32>
}

// CHECK-LABEL: @residual
// CHECK-NEXT: "tfl.add"(%x, %y) <{fused_activation_function = "RELU6"}>
func.func @residual(%x: tensor<4xf32>, %y: tensor<4xf32>) -> tensor<4xf32> {
  %0 = "tf.AddV2"(%x, %y) : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  %1 = "tf.Relu6"(%0) : (tensor<4xf32>) -> tensor<4xf32>
  return %1 : tensor<4xf32>
}
