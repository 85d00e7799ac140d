// RUN: not gradlower compile %s --target micro --signature unknown -o %t.tflite 2>&1 | filecheck %s --check-prefix UNKNOWN
// RUN: gradlower compile %s --target micro --signature unknown --batch-size 3 -o %t.tflite
// RUN: not gradlower compile %s --target micro --signature computed -o %t.tflite 2>&1 | filecheck %s --check-prefix COMPUTED
// RUN: not gradlower compile %s --target micro --signature wide -o %t.tflite 2>&1 | filecheck %s --check-prefix WIDE
// RUN: not gradlower compile %s --target micro --signature where -o %t.tflite 2>&1 | filecheck %s --check-prefix WHERE
// RUN: not gradlower compile %s -o %t.tflite --header %t.h 2>&1 | filecheck %s --check-prefix TARGET
// RUN: not gradlower compile %s --target micro -o %t.tflite --header %t.tflite 2>&1 | filecheck %s --check-prefix SAME

// TARGET: error: --header is for firmware; add --target micro
// SAME: error: the header would overwrite

// UNKNOWN: error: the input 'x' is tensor<?x2xf32>, and micro takes static shapes only; {{.*}} --batch-size
func.func @unknown(%x: tensor<?x2xf32>) -> tensor<?x2xf32> {
  return %x : tensor<?x2xf32>
}

// COMPUTED: on micro, 'tfl.reshape' needs a result of known shape
func.func @computed(%x: tensor<6xf32>, %sizes: tensor<2xi32>) -> tensor<?x?xf32> {
  %0 = "tf.Reshape"(%x, %sizes) : (tensor<6xf32>, tensor<2xi32>) -> tensor<?x?xf32>
  return %0 : tensor<?x?xf32>
}

// WIDE: error: this target computes with 32-bit integers, which cannot hold 5000000000
func.func @wide(%x: tensor<i64>) -> tensor<i64> {
  %big = "tf.Const"() <{value = dense<5000000000> : tensor<i64>}> : () -> tensor<i64>
  %0 = "tf.AddV2"(%x, %big) : (tensor<i64>, tensor<i64>) -> tensor<i64>
  return %0 : tensor<i64>
}

// WHERE: error: an i64 result needs a known shape on this target
func.func @where(%x: tensor<4xi1>) -> tensor<?x1xi64> {
  %0 = "tf.Where"(%x) : (tensor<4xi1>) -> tensor<?x1xi64>
  return %0 : tensor<?x1xi64>
}
