// An unknown op gets the error, and neither the ops that feed it nor those that then lack a shape.
// RUN: not gradlower compile %s -o %t.tflite 2>&1 | grep -n error: | filecheck %s
// RUN: not gradlower compile %s --target micro -o %t.tflite 2>&1 | grep -n error: | filecheck %s

// CHECK: {{^}}1:{{.*}} cannot lower 'tf.Mystery'
// CHECK-NEXT: error: cannot lower 'tf.Enigma'
// CHECK-NOT: error:
func.func @f(%x: tensor<2x4xf32>) -> tensor<*xf32> {
  %0 = "tf.Identity"(%x) : (tensor<2x4xf32>) -> tensor<*xf32>
  %1 = "tf.Mystery"(%0) : (tensor<*xf32>) -> tensor<*xf32>
  %2 = "tf.Softplus"(%1) : (tensor<*xf32>) -> tensor<*xf32>
  %3 = "tf.Einsum"(%2, %0) <{equation = "...a,ba->...b"}> : (tensor<*xf32>, tensor<*xf32>) -> tensor<*xf32>
  %4 = "tf.Enigma"(%3) : (tensor<*xf32>) -> tensor<*xf32>
  return %4 : tensor<*xf32>
}
