// RUN: gradlower opt %s --lower-gradients --print-debuginfo | gradlower opt --print-debuginfo | filecheck %s

// Each new op has the place of the op that it replaces: in this file, and wherever that came from.
// CHECK: "tf.Mul"{{.*}}locations.mlir":8:3{{.*}}"model.py":12:1
// CHECK: "tf.Sub"{{.*}}locations.mlir":8:3{{.*}}"model.py":12:1
#unknown = loc(unknown)
func.func @f(%y: tensor<2xf32> {tf._user_specified_name = "y"} loc(#unknown)) -> tensor<2xf32> {
  %0 = "tf.TanhGrad"(%y, %y) : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32> loc(#op)
  return %0 : tensor<2xf32> loc(#unknown)
} loc(#unknown)
#frame = loc("model.py":12:1)
#op = loc(fused["TanhGrad:", callsite("tanh"(#frame) at #unknown)])
