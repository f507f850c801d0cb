"""The derivative rules: pure functions on raw arrays, which know nothing of Tensor.

A rule computes a value y and returns it with its *pullback*. The pullback takes dy, the slope of the loss
with respect to y (a *cotangent*), and gives one cotangent for each positional input of the rule.

Three things are done for a rule, so that none repeats them: its inputs arrive in one dtype, their shapes
are checked, and a cotangent shaped like y is summed down to the shape of an input that was broadcast.

At a kink a rule takes PyTorch's slope: 0 for relu, abs and the norm of zero, 1 on the bounds of clamp,
and equal shares for ties in maximum and max.
"""
