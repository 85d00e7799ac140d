"""A compilation owns its state: neither earlier ones nor those on other threads change its bytes."""

import sys
from concurrent.futures import ThreadPoolExecutor

import gradlower

T, N = "tensor<?x?x?xf32>", "tensor<i32>"


def looped(activation):
    """A loop over three unknown sizes, whose broadcasts, sums and products must be computed at run time."""
    return f"""
func.func @f(%x: {T}, %y: {T}, %n: {N}) -> tensor<f32> {{
  %r:3 = "tf.While"(%x, %y, %n) <{{cond = @cond, body = @body, is_stateless = true}}>
    : ({T}, {T}, {N}) -> ({T}, {T}, {N})
  %axes = "tf.Const"() <{{value = dense<[0, 1, 2]> : tensor<3xi32>}}> : () -> tensor<3xi32>
  %0 = "tf.Mul"(%r#0, %y) : ({T}, {T}) -> {T}
  %1 = "tf.Mean"(%0, %axes) : ({T}, tensor<3xi32>) -> tensor<f32>
  return %1 : tensor<f32>
}}
func.func private @cond(%x: {T}, %y: {T}, %n: {N}) -> tensor<i1> {{
  %zero = "tf.Const"() <{{value = dense<0> : {N}}}> : () -> {N}
  %0 = "tf.Greater"(%n, %zero) : ({N}, {N}) -> tensor<i1>
  return %0 : tensor<i1>
}}
func.func private @body(%x: {T}, %y: {T}, %n: {N}) -> ({T}, {T}, {N}) {{
  %one = "tf.Const"() <{{value = dense<1> : {N}}}> : () -> {N}
  %0 = "{activation}"(%x) : ({T}) -> {T}
  %1 = "tf.Sub"(%n, %one) : ({N}, {N}) -> {N}
  return %0, %y, %1 : {T}, {T}, {N}
}}"""


def test_two_threads_give_the_bytes_of_one():
    sources = [looped("tf.Softmax"), looped("tf.Softplus")]
    expected = list(map(gradlower.compile, sources))
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(2) as threads:
            found = list(threads.map(gradlower.compile, sources[::-1] * 2))
    finally:
        sys.setswitchinterval(interval)
    assert found == expected[::-1] * 2
