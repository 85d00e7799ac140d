// The builtins are spelt as LiteRT's converter spells them, and read back unchanged.
// RUN: gradlower opt %s --legalize-tfl | gradlower opt | filecheck %s

// CHECK: "tfl.logistic"(%x) : (tensor<2x3xf32>) -> tensor<2x3xf32>
// CHECK: "tfl.sub"({{.*}}) <{fused_activation_function = "NONE"}> :
// CHECK: "tfl.softmax"({{.*}}) <{beta = 1.000000e+00 : f32}> :
// CHECK: "tfl.concatenation"({{.*}}) <{axis = 1 : i32, fused_activation_function = "NONE"}> :
// CHECK: "tfl.reduce_max"({{.*}}) <{keep_dims = true}> :
// CHECK: "tfl.cast"({{.*}}) : (tensor<2x1xf32>) -> tensor<2x1xi32>
func.func @f(%x: tensor<2x3xf32>) -> tensor<2x1xi32> {
  %axis = "tf.Const"() <{value = dense<1> : tensor<i32>}> : () -> tensor<i32>
  %0 = "tf.Sigmoid"(%x) : (tensor<2x3xf32>) -> tensor<2x3xf32>
  %1 = "tf.Sub"(%0, %x) : (tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<2x3xf32>
  %2 = "tf.Softmax"(%1) : (tensor<2x3xf32>) -> tensor<2x3xf32>
  %3 = "tf.ConcatV2"(%2, %x, %axis) : (tensor<2x3xf32>, tensor<2x3xf32>, tensor<i32>) -> tensor<2x6xf32>
  %4 = "tf.Max"(%3, %axis) <{keep_dims = true}> : (tensor<2x6xf32>, tensor<i32>) -> tensor<2x1xf32>
  %5 = "tf.Cast"(%4) : (tensor<2x1xf32>) -> tensor<2x1xi32>
  return %5 : tensor<2x1xi32>
}
