"""A module per operation, named after it. Each defines:

- the public function, under the operation's name;
- `cupy_peer` and `torch_peer`, the same thing in those libraries;
- `plain` and `tuned`, which plan its CUDA launches; their keyword arguments are the launch
  parameters that `-i cuda@name=value` overrides;
- `KERNELS`, every instantiation that those plans can name, for the torch extension to compile;
- `switch_widths`, if its strategy depends on the width of a row.
"""
