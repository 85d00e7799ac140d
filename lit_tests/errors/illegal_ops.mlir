// Every op that cannot be lowered is listed, with why each rule declined. The old output stays.
// RUN: echo old > %t.tflite
// RUN: not gradlower compile %s -o %t.tflite 2>&1 | filecheck %s
// RUN: grep old %t.tflite

// CHECK: illegal_ops.mlir:12:3: error: cannot lower 'tf.Mystery' for litert
// CHECK: illegal_ops.mlir:13:3: error: cannot lower 'tf.Mul' for litert
// CHECK-NEXT: "tf.TanhGrad"
// CHECK: note: rule 'tf.Mul => tfl.mul' declined: on litert, 'tfl.mul' takes {{.*}}, not f64
// CHECK-NOT: error:
func.func @f(%x: tensor<2xf32>, %y: tensor<2xf64>) -> (tensor<2xf32>, tensor<2xf64>) {
  %0 = "tf.Mystery"(%x) : (tensor<2xf32>) -> tensor<2xf32>
  %1 = "tf.TanhGrad"(%y, %y) : (tensor<2xf64>, tensor<2xf64>) -> tensor<2xf64>
  return %0, %1 : tensor<2xf32>, tensor<2xf64>
}
