"""An operation of your own: abreast compare gelu.py -i gelu_triton.py -i gelu_cuda.py"""

import torch


def reference(x):
    return torch.nn.functional.gelu(x)


def inputs(shape, dtype):
    return (torch.randn(shape, dtype=dtype),)
