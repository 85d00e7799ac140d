// `gradlower check` takes ops from these programs, where no sample generator or rule makes them.

func.func @without_operands() {
  %c = "tf.Const"() <{value = dense<[1.5, -2.0]> : tensor<2xf32>}> : () -> tensor<2xf32>
  %v = "tf.VarHandleOp"() <{shared_name = "v"}> : () -> tensor<!tf_type.resource<tensor<2xf32>>>
  "tf.NoOp"() : () -> ()
  return
}

func.func @range_of_floats(%start: tensor<f32>, %delta: tensor<f32>) {
  %limit = "tf.Const"() <{value = dense<3.0> : tensor<f32>}> : () -> tensor<f32>
  %y = "tf.Range"(%start, %limit, %delta) : (tensor<f32>, tensor<f32>, tensor<f32>) -> tensor<?xf32>
  return
}
