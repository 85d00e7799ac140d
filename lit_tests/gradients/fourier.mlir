// RUN: gradlower grad %s | filecheck %s

// The two samples that were cropped get zeros.
// CHECK: "tf.FFT"
// CHECK: "tf.Pad"{{.*}}(tensor<8xf32>, {{.*}} -> tensor<10xf32>
func.func @f(%x: tensor<10xf32>) -> tensor<5xcomplex<f32>> {
  %length = "tf.Const"() <{value = dense<8> : tensor<1xi32>}> : () -> tensor<1xi32>
  %z = "tf.RFFT"(%x, %length) : (tensor<10xf32>, tensor<1xi32>) -> tensor<5xcomplex<f32>>
  return %z : tensor<5xcomplex<f32>>
}
