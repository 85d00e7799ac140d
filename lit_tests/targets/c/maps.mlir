// RUN: gradlower compile %s --target c -o %t.mlir && filecheck %s < %t.mlir

// CHECK: %[[SAFE:.*]] = "nest.check"(%n, %{{.*}}) <{fault = "arithmetic"}>
// CHECK: "nest.floor_div"(%m, %[[SAFE]])
// CHECK: "nest.sub"
// CHECK-NOT: "tf.{{[A-Za-z]*}}Grad"
func.func @f(%m: tensor<3xi32>, %n: tensor<3xi32>, %y: tensor<4xf32>) -> (tensor<3xi32>, tensor<4xf32>) {
  %0 = "tf.FloorDiv"(%m, %n) : (tensor<3xi32>, tensor<3xi32>) -> tensor<3xi32>
  %1 = "tf.SigmoidGrad"(%y, %y) : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  return %0, %1 : tensor<3xi32>, tensor<4xf32>
}
