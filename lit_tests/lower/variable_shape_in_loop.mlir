// The gradient of a loop sums into zeros of each variable's shape, which must not leave the loop's shapes unknown.
// RUN: gradlower compile %s --target micro -o %t.mlir
// RUN: filecheck %s < %t.mlir

// CHECK: "tfl.while"{{.*}} -> {{.*}}tensor<2xf32>
!h = tensor<!tf_type.resource<tensor<2xf32>>>
func.func @f(%x: tensor<2xf32>) -> tensor<?xf32> {
  %v = "tf.VarHandleOp"() <{shared_name = "v"}> : () -> !h
  "tf.AssignVariableOp"(%v, %x) : (!h, tensor<2xf32>) -> ()
  %shape = "tf.VariableShape"(%v) : (!h) -> tensor<?xi32>
  %zero = "tf.Const"() <{value = dense<0.0> : tensor<f32>}> : () -> tensor<f32>
  %zeros = "tf.Fill"(%shape, %zero) : (tensor<?xi32>, tensor<f32>) -> tensor<?xf32>
  %0:2 = "tf.While"(%zeros, %x) <{cond = @cond, body = @body, is_stateless = true}> : (tensor<?xf32>, tensor<2xf32>) -> (tensor<?xf32>, tensor<2xf32>)
  return %0#0 : tensor<?xf32>
}

func.func private @cond(%sum: tensor<?xf32>, %x: tensor<2xf32>) -> tensor<i1> {
  %axis = "tf.Const"() <{value = dense<0> : tensor<i32>}> : () -> tensor<i32>
  %below = "tf.Less"(%sum, %x) : (tensor<?xf32>, tensor<2xf32>) -> tensor<2xi1>
  %0 = "tf.Any"(%below, %axis) : (tensor<2xi1>, tensor<i32>) -> tensor<i1>
  return %0 : tensor<i1>
}

func.func private @body(%sum: tensor<?xf32>, %x: tensor<2xf32>) -> (tensor<?xf32>, tensor<2xf32>) {
  %0 = "tf.AddV2"(%sum, %x) : (tensor<?xf32>, tensor<2xf32>) -> tensor<?xf32>
  return %0, %x : tensor<?xf32>, tensor<2xf32>
}
