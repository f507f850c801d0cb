"""Reverse-mode differentiation. To read it in one sitting, go in this order:

tensor.py       a Tensor, and the Step that made it
forward.py      run a rule, and remember its pullback as a Step
sweep.py        run the pullbacks, last Step first
entry.py        backward, pullback and gradient: three ways to start a sweep
user_rules.py   choosing a user's rule in place of the plain call
saved.py        noticing that a value which a pullback saved was overwritten
"""

from tinygrad_edu.engine.entry import backward, gradient, pullback
from tinygrad_edu.engine.forward import apply
from tinygrad_edu.engine.mode import mode, no_grad
from tinygrad_edu.engine.tensor import Step, Tensor, wrap
from tinygrad_edu.engine.user_rules import define_rule, operation, using_rule

__all__ = [
    "Step",
    "Tensor",
    "apply",
    "backward",
    "define_rule",
    "gradient",
    "mode",
    "no_grad",
    "operation",
    "pullback",
    "using_rule",
    "wrap",
]
