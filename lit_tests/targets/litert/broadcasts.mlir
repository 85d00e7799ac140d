// RUN: gradlower opt %s --legalize-tfl | filecheck %s

// CHECK-LABEL: @known_copies
// CHECK: %[[ONES:.*]] = "tfl.pseudo_const"() <{value = dense<1.000000e+00> : tensor<5x1xf32>}>
// CHECK-NEXT: "tfl.mul"(%x, %[[ONES]]) {{.*}} -> tensor<5x3xf32>
func.func @known_copies(%x: tensor<3xf32>) -> tensor<5x3xf32> {
  %shape = "tf.Const"() <{value = dense<[5, 3]> : tensor<2xi32>}> : () -> tensor<2xi32>
  %0 = "tf.BroadcastTo"(%x, %shape) : (tensor<3xf32>, tensor<2xi32>) -> tensor<5x3xf32>
  return %0 : tensor<5x3xf32>
}

// CHECK-LABEL: @known_copies_of_a_batch
// CHECK-NOT: broadcast_to
// CHECK: %[[ONES:.*]] = "tfl.pseudo_const"() <{value = dense<1.000000e+00> : tensor<1x5x1xf32>}>
// CHECK-NEXT: "tfl.mul"(%x, %[[ONES]]) {{.*}} -> tensor<?x5x3xf32>
func.func @known_copies_of_a_batch(%x: tensor<?x1x3xf32>) -> tensor<?x5x3xf32> {
  %times = "tf.Const"() <{value = dense<[1, 5, 1]> : tensor<3xi32>}> : () -> tensor<3xi32>
  %0 = "tf.Tile"(%x, %times) : (tensor<?x1x3xf32>, tensor<3xi32>) -> tensor<?x5x3xf32>
  return %0 : tensor<?x5x3xf32>
}

// CHECK-LABEL: @unknown_copies
// CHECK: %[[ONES:.*]] = "tfl.broadcast_to"{{.*}} -> tensor<?x1xf32>
// CHECK-NEXT: "tfl.mul"(%x, %[[ONES]]) {{.*}} -> tensor<?x3xf32>
func.func @unknown_copies(%x: tensor<3xf32>, %like: tensor<?x3xf32>) -> tensor<?x3xf32> {
  %shape = "tf.Shape"(%like) : (tensor<?x3xf32>) -> tensor<2xi32>
  %0 = "tf.BroadcastTo"(%x, %shape) : (tensor<3xf32>, tensor<2xi32>) -> tensor<?x3xf32>
  return %0 : tensor<?x3xf32>
}

// The first size of %x may be 1, or that of %like.
// CHECK-LABEL: @perhaps_copies
// CHECK: "tfl.broadcast_to"(%x,
func.func @perhaps_copies(%x: tensor<?x3xf32>, %like: tensor<?x3xf32>) -> tensor<?x3xf32> {
  %shape = "tf.Shape"(%like) : (tensor<?x3xf32>) -> tensor<2xi32>
  %0 = "tf.BroadcastTo"(%x, %shape) : (tensor<?x3xf32>, tensor<2xi32>) -> tensor<?x3xf32>
  return %0 : tensor<?x3xf32>
}
