"""A module per operation, named after it. Each defines:

- the public function, under the operation's name;
- `torch_peer`, the same thing in torch, and `cupy_peer` if CuPy has it;
- `tuned` and perhaps `plain`, which plan its CUDA launches; their keyword arguments are the launch
  parameters that `-i cuda@name=value` overrides;
- `KERNELS`, every instantiation that those plans can name, for the torch extension to compile;
- `switch_widths`, for each version whose strategy depends on the width of a row;
- `KernelScalars`, if the kernels take other scalars than the function does.
"""
