// RUN: gradlower opt %s --simplify | filecheck %s

// The exponential is taken of the small tensor, and the sum broadcasts it.
// CHECK-LABEL: @absorbed
// CHECK-NEXT: %[[N:.*]] = "tf.Exp"(%g) : (tensor<4xf32>) -> tensor<4xf32>
// CHECK-NEXT: %[[S:.*]] = "tf.AddV2"(%[[N]], %x)
// CHECK-NEXT: return %[[S]]
func.func @absorbed(%x: tensor<?x4xf32>, %g: tensor<4xf32>) -> tensor<?x4xf32> {
  %shape = "tf.Shape"(%x) : (tensor<?x4xf32>) -> tensor<2xi32>
  %0 = "tf.BroadcastTo"(%g, %shape) : (tensor<4xf32>, tensor<2xi32>) -> tensor<?x4xf32>
  %1 = "tf.Exp"(%0) : (tensor<?x4xf32>) -> tensor<?x4xf32>
  %2 = "tf.AddV2"(%x, %1) : (tensor<?x4xf32>, tensor<?x4xf32>) -> tensor<?x4xf32>
  return %2 : tensor<?x4xf32>
}
