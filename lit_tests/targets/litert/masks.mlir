// RUN: gradlower opt %s --legalize-tfl | filecheck %s

// CHECK-LABEL: @relu
// CHECK: %[[Y:.*]] = "tfl.relu"
// CHECK: %[[CAPPED:.*]] = "tfl.minimum"(%[[Y]],
// CHECK-NEXT: %[[MASK:.*]] = "tfl.ceil"(%[[CAPPED]])
// CHECK-NEXT: "tfl.mul"(%dy, %[[MASK]])
func.func @relu(%x: tensor<4xf32>, %dy: tensor<4xf32>) -> tensor<4xf32> {
  %y = "tf.Relu"(%x) : (tensor<4xf32>) -> tensor<4xf32>
  %0 = "tf.ReluGrad"(%dy, %y) : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// CHECK-LABEL: @relu6
// CHECK-NOT: "tfl.cast"
// CHECK: "tfl.ceil"
func.func @relu6(%x: tensor<4xf32>, %dy: tensor<4xf32>) -> tensor<4xf32> {
  %y = "tf.Relu6"(%x) : (tensor<4xf32>) -> tensor<4xf32>
  %0 = "tf.Relu6Grad"(%dy, %y) : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}
