"""A GPU MODE task: abreast check reference.py -i submission.py"""

import torch
from task import input_t, output_t


def generate_input(size: int, seed: int) -> input_t:
    generator = torch.Generator(device="cuda").manual_seed(seed)
    left, right = torch.randn(2, size, size, device="cuda", generator=generator).half()
    return left, right, torch.empty_like(left)


def ref_kernel(data: input_t) -> output_t:
    left, right, product = data
    product[...] = left * right
    return product
