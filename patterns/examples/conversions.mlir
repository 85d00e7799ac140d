// Chains whose element types differ from op to op.
func.func @parts(%a: tensor<2x3xf32>, %b: tensor<3xf32>) -> (tensor<2x3xf32>, tensor<2x3xf32>) {
  %z = "tf.Complex"(%a, %b) : (tensor<2x3xf32>, tensor<3xf32>) -> tensor<2x3xcomplex<f32>>
  %real = "tf.Real"(%z) : (tensor<2x3xcomplex<f32>>) -> tensor<2x3xf32>
  %imaginary = "tf.Imag"(%z) : (tensor<2x3xcomplex<f32>>) -> tensor<2x3xf32>
  return %real, %imaginary : tensor<2x3xf32>, tensor<2x3xf32>
}

func.func @selected(%c: tensor<3xi1>, %a: tensor<3xf32>, %b: tensor<3xf32>) -> tensor<3xcomplex<f32>> {
  %z = "tf.Complex"(%a, %b) : (tensor<3xf32>, tensor<3xf32>) -> tensor<3xcomplex<f32>>
  %w = "tf.Complex"(%b, %a) : (tensor<3xf32>, tensor<3xf32>) -> tensor<3xcomplex<f32>>
  %y = "tf.SelectV2"(%c, %z, %w) : (tensor<3xi1>, tensor<3xcomplex<f32>>, tensor<3xcomplex<f32>>) -> tensor<3xcomplex<f32>>
  return %y : tensor<3xcomplex<f32>>
}

func.func @truncated(%x: tensor<9xf32>, %wide: tensor<9xf64>) -> (tensor<9xf16>, tensor<9xbf16>, tensor<9xf32>) {
  %0 = "tf.Cast"(%x) <{Truncate = true}> : (tensor<9xf32>) -> tensor<9xf16>
  %1 = "tf.Cast"(%x) <{Truncate = true}> : (tensor<9xf32>) -> tensor<9xbf16>
  %2 = "tf.Cast"(%wide) <{Truncate = true}> : (tensor<9xf64>) -> tensor<9xf32>
  return %0, %1, %2 : tensor<9xf16>, tensor<9xbf16>, tensor<9xf32>
}
