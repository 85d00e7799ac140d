// RUN: gradlower compile %s -o %t.mlir && filecheck %s < %t.mlir

// CHECK: %[[Y:.*]] = "tfl.relu"
// CHECK: %[[CAPPED:.*]] = "tfl.minimum"(%[[Y]],
// CHECK: %[[MASK:.*]] = "tfl.ceil"(%[[CAPPED]])
// CHECK: "tfl.mul"(%dy, %[[MASK]])
func.func @f(%x: tensor<4xf32>, %dy: tensor<4xf32>) -> tensor<4xf32> {
  %y = "tf.Relu"(%x) : (tensor<4xf32>) -> tensor<4xf32>
  %0 = "tf.ReluGrad"(%dy, %y) : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}
