// RUN: gradlower compile %s -o %t.mlir && filecheck %s < %t.mlir

// A shift to the left is a product.
// CHECK: %[[POWER:.*]] = "tfl.pseudo_const"() <{value = dense<8> : tensor<i32>}>
// CHECK: "tfl.mul"(%x, %[[POWER]])
func.func @f(%x: tensor<4xi32>) -> tensor<4xi32> {
  %three = "tf.Const"() <{value = dense<3> : tensor<i32>}> : () -> tensor<i32>
  %y = "tf.LeftShift"(%x, %three) : (tensor<4xi32>, tensor<i32>) -> tensor<4xi32>
  return %y : tensor<4xi32>
}
