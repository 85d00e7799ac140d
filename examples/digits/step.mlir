module attributes {tf.versions = {bad_consumers = [], min_consumer = 0 : i32, producer = 2474 : i32}} {
  func.func @__inference_step_60(%arg0: tensor<32x64xf32> {tf._user_specified_name = "images"}, %arg1: tensor<32xi32> {tf._user_specified_name = "labels"}, %arg2: tensor<64x64xf32> {tf._user_specified_name = "w1"}, %arg3: tensor<64xf32> {tf._user_specified_name = "b1"}, %arg4: tensor<64x10xf32> {tf._user_specified_name = "w2"}, %arg5: tensor<10xf32> {tf._user_specified_name = "b2"}) -> (tensor<f32>, tensor<32x10xf32>, tensor<64x64xf32>, tensor<64xf32>, tensor<64x10xf32>, tensor<10xf32>) attributes {allow_soft_placement = false, tf.entry_function = {control_outputs = "", inputs = "images,labels,w1,b1,w2,b2", outputs = "identity_RetVal,identity_1_RetVal,identity_2_RetVal,identity_3_RetVal,identity_4_RetVal,identity_5_RetVal"}} {
    %cst = "tf.Const"() <{value = dense<0> : tensor<1xi32>}> {device = ""} : () -> tensor<1xi32>
    %cst_0 = "tf.Const"() <{value = dense<64> : tensor<1xi32>}> {device = ""} : () -> tensor<1xi32>
    %cst_1 = "tf.Const"() <{value = dense<10> : tensor<1xi32>}> {device = ""} : () -> tensor<1xi32>
    %cst_2 = "tf.Const"() <{value = dense<2.000000e-01> : tensor<f32>}> {device = ""} : () -> tensor<f32>
    %cst_3 = "tf.Const"() <{value = dense<3.125000e-02> : tensor<32x1xf32>}> : () -> tensor<32x1xf32>
    %0 = "tf.MatMul"(%arg0, %arg2) <{grad_a = false, grad_b = false, transpose_a = false, transpose_b = false}> {device = ""} : (tensor<32x64xf32>, tensor<64x64xf32>) -> tensor<32x64xf32>
    %1 = "tf.AddV2"(%0, %arg3) {device = ""} : (tensor<32x64xf32>, tensor<64xf32>) -> tensor<32x64xf32>
    %2 = "tf.Relu"(%1) {device = ""} : (tensor<32x64xf32>) -> tensor<32x64xf32>
    %3 = "tf.MatMul"(%2, %arg4) <{grad_a = false, grad_b = false, transpose_a = false, transpose_b = false}> {device = ""} : (tensor<32x64xf32>, tensor<64x10xf32>) -> tensor<32x10xf32>
    %4 = "tf.AddV2"(%3, %arg5) {device = ""} : (tensor<32x10xf32>, tensor<10xf32>) -> tensor<32x10xf32>
    %5 = "tf.Identity"(%4) {device = ""} : (tensor<32x10xf32>) -> tensor<32x10xf32>
    %loss, %backprop = "tf.SparseSoftmaxCrossEntropyWithLogits"(%4, %arg1) {device = ""} : (tensor<32x10xf32>, tensor<32xi32>) -> (tensor<32xf32>, tensor<32x10xf32>)
    %6 = "tf.Mean"(%loss, %cst) <{keep_dims = false}> {device = ""} : (tensor<32xf32>, tensor<1xi32>) -> tensor<f32>
    %7 = "tf.Identity"(%6) {device = ""} : (tensor<f32>) -> tensor<f32>
    %8 = "tf.Mul"(%backprop, %cst_3) {device = ""} : (tensor<32x10xf32>, tensor<32x1xf32>) -> tensor<32x10xf32>
    %9 = "tf.Sum"(%8, %cst) <{keep_dims = true}> {device = ""} : (tensor<32x10xf32>, tensor<1xi32>) -> tensor<1x10xf32>
    %10 = "tf.Reshape"(%9, %cst_1) {device = ""} : (tensor<1x10xf32>, tensor<1xi32>) -> tensor<10xf32>
    %11 = "tf.Mul"(%10, %cst_2) {device = ""} : (tensor<10xf32>, tensor<f32>) -> tensor<10xf32>
    %12 = "tf.Sub"(%arg5, %11) {device = ""} : (tensor<10xf32>, tensor<10xf32>) -> tensor<10xf32>
    %13 = "tf.Identity"(%12) {device = ""} : (tensor<10xf32>) -> tensor<10xf32>
    %14 = "tf.MatMul"(%8, %arg4) <{grad_a = true, grad_b = false, transpose_a = false, transpose_b = true}> {device = ""} : (tensor<32x10xf32>, tensor<64x10xf32>) -> tensor<32x64xf32>
    %15 = "tf.ReluGrad"(%14, %2) {device = ""} : (tensor<32x64xf32>, tensor<32x64xf32>) -> tensor<32x64xf32>
    %16 = "tf.Sum"(%15, %cst) <{keep_dims = true}> {device = ""} : (tensor<32x64xf32>, tensor<1xi32>) -> tensor<1x64xf32>
    %17 = "tf.Reshape"(%16, %cst_0) {device = ""} : (tensor<1x64xf32>, tensor<1xi32>) -> tensor<64xf32>
    %18 = "tf.Mul"(%17, %cst_2) {device = ""} : (tensor<64xf32>, tensor<f32>) -> tensor<64xf32>
    %19 = "tf.Sub"(%arg3, %18) {device = ""} : (tensor<64xf32>, tensor<64xf32>) -> tensor<64xf32>
    %20 = "tf.Identity"(%19) {device = ""} : (tensor<64xf32>) -> tensor<64xf32>
    %21 = "tf.MatMul"(%arg0, %15) <{grad_a = false, grad_b = true, transpose_a = true, transpose_b = false}> {device = ""} : (tensor<32x64xf32>, tensor<32x64xf32>) -> tensor<64x64xf32>
    %22 = "tf.Mul"(%21, %cst_2) {device = ""} : (tensor<64x64xf32>, tensor<f32>) -> tensor<64x64xf32>
    %23 = "tf.Sub"(%arg2, %22) {device = ""} : (tensor<64x64xf32>, tensor<64x64xf32>) -> tensor<64x64xf32>
    %24 = "tf.Identity"(%23) {device = ""} : (tensor<64x64xf32>) -> tensor<64x64xf32>
    %25 = "tf.MatMul"(%2, %8) <{grad_a = false, grad_b = true, transpose_a = true, transpose_b = false}> {device = ""} : (tensor<32x64xf32>, tensor<32x10xf32>) -> tensor<64x10xf32>
    %26 = "tf.Mul"(%25, %cst_2) {device = ""} : (tensor<64x10xf32>, tensor<f32>) -> tensor<64x10xf32>
    %27 = "tf.Sub"(%arg4, %26) {device = ""} : (tensor<64x10xf32>, tensor<64x10xf32>) -> tensor<64x10xf32>
    %28 = "tf.Identity"(%27) {device = ""} : (tensor<64x10xf32>) -> tensor<64x10xf32>
    return %7, %5, %24, %20, %28, %13 : tensor<f32>, tensor<32x10xf32>, tensor<64x64xf32>, tensor<64xf32>, tensor<64x10xf32>, tensor<10xf32>
  }
}
