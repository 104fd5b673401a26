"""The Triton kernels: a module per operation, each with a `plain` and a `tuned` launcher.

A launcher takes the operation's tensors, then `out`, then its scalars. It may assume that they
are valid and not empty, that rows come as a matrix, and that `out` is contiguous. Its keyword
arguments are the launch parameters that `-i triton@name=value` overrides.
"""
