// RUN: gradlower opt %s --simplify | filecheck %s

// CHECK-LABEL: @there_and_back
// CHECK-NEXT: return %x
func.func @there_and_back(%x: tensor<?x3x4xf32>) -> tensor<?x3x4xf32> {
  %p = "tf.Const"() <{value = dense<[1, 2, 0]> : tensor<3xi32>}> : () -> tensor<3xi32>
  %q = "tf.Const"() <{value = dense<[2, 0, 1]> : tensor<3xi32>}> : () -> tensor<3xi32>
  %0 = "tf.Transpose"(%x, %p) : (tensor<?x3x4xf32>, tensor<3xi32>) -> tensor<3x4x?xf32>
  %1 = "tf.Transpose"(%0, %q) : (tensor<3x4x?xf32>, tensor<3xi32>) -> tensor<?x3x4xf32>
  return %1 : tensor<?x3x4xf32>
}

// Only the first reshape is known to change nothing.
// CHECK-LABEL: @unknown_sizes
// CHECK-NEXT: %[[E:.*]] = "tf.Exp"(%x)
// CHECK-NEXT: %[[S:.*]] = "tf.Shape"(%y)
// CHECK-NEXT: "tf.Reshape"(%[[E]], %[[S]])
func.func @unknown_sizes(%x: tensor<?x?xf32>, %y: tensor<?x?xf32>) -> tensor<?x?xf32> {
  %0 = "tf.Exp"(%x) : (tensor<?x?xf32>) -> tensor<?x?xf32>
  %own = "tf.Shape"(%x) : (tensor<?x?xf32>) -> tensor<2xi32>
  %1 = "tf.Reshape"(%0, %own) : (tensor<?x?xf32>, tensor<2xi32>) -> tensor<?x?xf32>
  %other = "tf.Shape"(%y) : (tensor<?x?xf32>) -> tensor<2xi32>
  %2 = "tf.Reshape"(%1, %other) : (tensor<?x?xf32>, tensor<2xi32>) -> tensor<?x?xf32>
  return %2 : tensor<?x?xf32>
}
