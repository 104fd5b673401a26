"""The Triton kernels: a module per operation, with a `tuned` launcher and perhaps a `plain` one.

A launcher takes the operation's tensors (None for an absent one), then `out`, then its scalars. It
may assume that they are valid and not empty, that rows come as [rows, width] and heads as
[heads, T, D], and that `out` is contiguous. Its keyword arguments are the launch parameters that
`-i triton@name=value` overrides.
"""
