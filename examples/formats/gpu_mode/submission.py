import triton
import triton.language as tl
from task import input_t, output_t


@triton.jit
def multiply(left_ptr, right_ptr, product_ptr, n, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    mask = offsets < n
    product = tl.load(left_ptr + offsets, mask=mask) * tl.load(right_ptr + offsets, mask=mask)
    tl.store(product_ptr + offsets, product, mask=mask)


def custom_kernel(data: input_t) -> output_t:
    left, right, product = data
    multiply[(triton.cdiv(left.numel(), 1024),)](left, right, product, left.numel(), BLOCK=1024)
    return product
