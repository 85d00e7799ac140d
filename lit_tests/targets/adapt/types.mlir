// RUN: gradlower compile %s -o %t.mlir && filecheck %s < %t.mlir

// A division of f16 runs in f32.
// CHECK: "tfl.div"{{.*}} -> tensor<4xf32>
// CHECK-NEXT: "tfl.cast"{{.*}} -> tensor<4xf16>
func.func @f(%a: tensor<4xf16>, %b: tensor<4xf16>) -> tensor<4xf16> {
  %y = "tf.RealDiv"(%a, %b) : (tensor<4xf16>, tensor<4xf16>) -> tensor<4xf16>
  return %y : tensor<4xf16>
}
