// RUN: gradlower opt %s --lower-gradients | filecheck %s
// RUN: gradlower opt %s --legalize-tfl | filecheck %s --check-prefix=TFL

// CHECK-LABEL: @bias_gradients
// CHECK: dense<[0, 1, 2]>
// CHECK-NEXT: "tf.Sum"{{.*}} -> tensor<5xf32>
// CHECK: dense<[0, 2, 3]>
// CHECK-NEXT: "tf.Sum"{{.*}} -> tensor<3xf32>
func.func @bias_gradients(%dy: tensor<?x3x4x5xf32>) -> (tensor<5xf32>, tensor<3xf32>) {
  %0 = "tf.BiasAddGrad"(%dy) : (tensor<?x3x4x5xf32>) -> tensor<5xf32>
  %1 = "tf.BiasAddGrad"(%dy) <{data_format = "NCHW"}> : (tensor<?x3x4x5xf32>) -> tensor<3xf32>
  return %0, %1 : tensor<5xf32>, tensor<3xf32>
}

// CHECK-LABEL: @unranked
// CHECK: "tf.Range"
// CHECK: "tf.Sum"{{.*}} -> tensor<?xf32>
func.func @unranked(%dy: tensor<*xf32>) -> tensor<?xf32> {
  %0 = "tf.BiasAddGrad"(%dy) : (tensor<*xf32>) -> tensor<?xf32>
  return %0 : tensor<?xf32>
}

// A forward op stays until a target lacks it.
// CHECK-LABEL: @forward
// CHECK-NEXT: "tf.Softsign"
// TFL-LABEL: @forward
// TFL: "tfl.abs"
// TFL: "tfl.div"
func.func @forward(%x: tensor<2xf32>) -> tensor<2xf32> {
  %0 = "tf.Softsign"(%x) : (tensor<2xf32>) -> tensor<2xf32>
  return %0 : tensor<2xf32>
}
