"""gradlower's pass inside your own xDSL pipeline, with a rule of your own."""

from collections import Counter
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.passes import ModulePass, PassPipeline
from xdsl.transforms.common_subexpression_elimination import CommonSubexpressionElimination

import gradlower

PROGRAM = """
func.func @backward(%y: tensor<?x8xf32>, %dy: tensor<?x8xf32>) -> tensor<?x8xf32> {
  %0 = "tf.TanhGrad"(%y, %dy) : (tensor<?x8xf32>, tensor<?x8xf32>) -> tensor<?x8xf32>
  %1 = "tf.SigmoidGrad"(%y, %0) : (tensor<?x8xf32>, tensor<?x8xf32>) -> tensor<?x8xf32>
  %2 = "acme.send"(%1) : (tensor<?x8xf32>) -> tensor<?x8xf32>
  return %2 : tensor<?x8xf32>
}
"""

# More accurate than 1 - y * y where y is near 1. It wins over the built-in rule.
RULE = "rule tanh_grad_factored: tf.TanhGrad(y, dy) => dy * (1 - y) * (1 + y)"


@dataclass(frozen=True)
class CountOps(ModulePass):
    """Stands for your own passes."""

    name = "count-ops"

    def apply(self, ctx, op):
        print("//", dict(Counter(inner.name for inner in op.walk() if inner.name.startswith("tf."))))


module = gradlower.load(PROGRAM)
passes = (
    CountOps(),
    gradlower.LowerGradientsPass(patterns=(RULE,)),
    CommonSubexpressionElimination(),
    CountOps(),
)
PassPipeline(passes).apply(Context(), module)
print(gradlower.to_text(module))
