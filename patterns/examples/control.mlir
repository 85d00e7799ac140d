// A branch and a loop for `gradlower check`. The loop ends whatever its input.

func.func @branch(%flag: tensor<i1>, %x: tensor<3xf32>) {
  %y = "tf.If"(%flag, %x) <{then_branch = @sine, else_branch = @cosine}> : (tensor<i1>, tensor<3xf32>) -> tensor<3xf32>
  return
}

func.func @loop(%flag: tensor<i1>, %x: tensor<3xf32>) {
  %y:2 = "tf.While"(%flag, %x) <{cond = @goes_on, body = @last_step}> : (tensor<i1>, tensor<3xf32>) -> (tensor<i1>, tensor<3xf32>)
  return
}

func.func private @sine(%x: tensor<3xf32>) -> tensor<3xf32> {
  %y = "tf.Sin"(%x) : (tensor<3xf32>) -> tensor<3xf32>
  return %y : tensor<3xf32>
}

func.func private @cosine(%x: tensor<3xf32>) -> tensor<3xf32> {
  %y = "tf.Cos"(%x) : (tensor<3xf32>) -> tensor<3xf32>
  return %y : tensor<3xf32>
}

func.func private @goes_on(%flag: tensor<i1>, %x: tensor<3xf32>) -> tensor<i1> {
  return %flag : tensor<i1>
}

func.func private @last_step(%flag: tensor<i1>, %x: tensor<3xf32>) -> (tensor<i1>, tensor<3xf32>) {
  %stop = "tf.Const"() <{value = dense<false> : tensor<i1>}> : () -> tensor<i1>
  %y = "tf.Sin"(%x) : (tensor<3xf32>) -> tensor<3xf32>
  return %stop, %y : tensor<i1>, tensor<3xf32>
}

func.func @start() {
  "tf._CallOnce"() <{f = @nothing}> : () -> ()
  "tfl.call_once"() <{session_init_function = "nothing"}> : () -> ()
  %seed = "tf._FreshSeed"() : () -> tensor<3xi64>
  return
}

func.func private @nothing() {
  return
}
