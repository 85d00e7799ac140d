// RUN: gradlower compile %s --fast-math --target %S/../../../examples/targets/toy --verify -o - | filecheck %s
// RUN: not gradlower compile %s --target %S/../../../examples/targets/toy -o - 2>&1 | filecheck %s --check-prefix GUARDED

// CHECK-LABEL: @backward
// CHECK-NEXT: [[DY_Y:%\d+]] = "tf.Mul"(%dy, %y)
// CHECK-NEXT: [[ONE:%\d+]] = "tf.Const"() <{value = dense<1.000000e+00>
// CHECK-NEXT: [[REST:%\d+]] = "toy.msc"([[ONE]], %y, [[ONE]])
// CHECK-NEXT: [[SIGMOID:%\d+]] = "tf.Mul"([[DY_Y]], [[REST]])
// CHECK-NEXT: [[HALF:%\d+]] = "tf.Const"() <{value = dense<5.000000e-01>
// CHECK-NEXT: [[HALF_DY:%\d+]] = "tf.Mul"([[HALF]], %dy)
// CHECK-NEXT: [[INVERSE:%\d+]] = "toy.recip"(%y)
// CHECK-NEXT: [[SQRT:%\d+]] = "tf.Mul"([[HALF_DY]], [[INVERSE]])
// CHECK-NEXT: [[SLOPE:%\d+]] = "toy.msc"([[ONE]], %y, %y)
// CHECK-NEXT: [[TANH:%\d+]] = "tf.Mul"(%dy, [[SLOPE]])
// CHECK-NEXT: return [[SIGMOID]], [[SQRT]], [[TANH]]
func.func @backward(%y: tensor<2x8xf32>, %dy: tensor<2x8xf32>) -> (tensor<2x8xf32>, tensor<2x8xf32>, tensor<2x8xf32>) {
  %0 = "tf.SigmoidGrad"(%y, %dy) : (tensor<2x8xf32>, tensor<2x8xf32>) -> tensor<2x8xf32>
  // SqrtGrad gives 0 where dy is 0, and the device cannot compare.
  // GUARDED: toy.mlir:24:3: error: cannot lower 'tf.Equal' for toy
  // GUARDED: note: toy has no 'tf.Equal'
  // GUARDED: note: {{.*}} --fast-math drops it
  // GUARDED: toy.mlir:24:3: error: cannot lower 'tf.SelectV2' for toy
  // GUARDED: note: rule 'select_by_multiplying' declined: it needs `dtype(x) == i32`
  %1 = "tf.SqrtGrad"(%y, %dy) : (tensor<2x8xf32>, tensor<2x8xf32>) -> tensor<2x8xf32>
  %2 = "tf.TanhGrad"(%y, %dy) : (tensor<2x8xf32>, tensor<2x8xf32>) -> tensor<2x8xf32>
  return %0, %1, %2 : tensor<2x8xf32>, tensor<2x8xf32>, tensor<2x8xf32>
}
