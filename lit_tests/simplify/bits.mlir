// RUN: gradlower opt %s --simplify | filecheck %s

// CHECK-LABEL: @there_and_back
// CHECK-NEXT:  return %x
func.func @there_and_back(%x: tensor<2xi32>) -> tensor<2xi32> {
  %wide = "tf.Bitcast"(%x) : (tensor<2xi32>) -> tensor<ui64>
  %y = "tf.Bitcast"(%wide) : (tensor<ui64>) -> tensor<2xi32>
  return %y : tensor<2xi32>
}
