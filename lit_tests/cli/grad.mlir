// RUN: gradlower grad %s --wrt y | filecheck %s
// RUN: gradlower grad %s --wrt 1 -o %t.mlir && filecheck %s < %t.mlir
// RUN: gradlower grad %t.mlir --wrt y | filecheck %s --check-prefix=TWICE
// RUN: xdsl-opt --allow-unregistered-dialect -p 'tf-grad{wrt=y}' %s | filecheck %s
// CHECK: func.func @f({{.*}}["x"]{{.*}}["y"]{{.*}}["n"]{{.*}}["d_output_0"]{{.*}} -> ({{.*}}["d_y"]
// CHECK: "tf.Cos"
// TWICE: ["d_d_y"]
// TWICE: "tf.Sin"

// RUN: echo 'gradient tf.Sin(x) -> y with dy: x: dy * tf.Cosh(x)' > %t.rules
// RUN: gradlower grad %s --wrt y --patterns %t.rules | filecheck %s --check-prefix=OWN
// OWN: "tf.Cosh"

// RUN: not gradlower grad %s 2> %t.log
// ERROR: grad.mlir:{{[0-9]+}}:3: error: 'tf.Unheard' has no gradient rule
// RUN: not gradlower grad %s --wrt z 2>> %t.log
// ERROR: there is no argument 'z' (only x, y, n)
// RUN: not gradlower grad %s --wrt n 2>> %t.log
// ERROR: the argument 'n' is tensor<i32>; only floats have gradients
// RUN: not gradlower grad %s --wrt y,1 2>> %t.log
// ERROR: the argument 'y' is chosen twice
// RUN: echo 'gradient tf.Sin(x) -> y with dy: x: tf.Sum(dy, 0)' > %t.rules
// RUN: not gradlower grad %s --wrt y --patterns %t.rules 2>> %t.log
// ERROR: .rules:1:37: error: this gradient is tensor<f32>, but its operand is tensor<3xf32>
// ERROR: note: while differentiating this 'tf.Sin'
// RUN: not gradlower grad %s --signature prevented 2>> %t.log
// ERROR: error: no gradient rule fits this 'tf.PreventGradient'
// ERROR: declined: the program forbids a gradient here
// RUN: not gradlower grad %s --signature counted 2>> %t.log
// ERROR: there is nothing to differentiate: no result is a float
// RUN: filecheck %s --check-prefix=ERROR < %t.log

func.func @f(%x: tensor<3xf32>, %y: tensor<3xf32>, %n: tensor<i32>) -> tensor<3xf32> {
  %u = "tf.Unheard"(%x) : (tensor<3xf32>) -> tensor<3xf32>
  %v = "tf.Sin"(%y) : (tensor<3xf32>) -> tensor<3xf32>
  %z = "tf.Mul"(%u, %v) : (tensor<3xf32>, tensor<3xf32>) -> tensor<3xf32>
  return %z : tensor<3xf32>
}

func.func private @prevented(%x: tensor<f32>) -> tensor<f32> {
  %y = "tf.PreventGradient"(%x) : (tensor<f32>) -> tensor<f32>
  return %y : tensor<f32>
}

func.func private @counted(%x: tensor<f32>) -> tensor<i32> {
  %y = "tf.Size"(%x) : (tensor<f32>) -> tensor<i32>
  return %y : tensor<i32>
}
