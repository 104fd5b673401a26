"""Programmatic dependent launch, which lets a second kernel start while the first is finishing.

That hides part of the cost of launching it. Before sm_90, or if the launch does not ask for it,
these functions do nothing and the two kernels run one after the other.
"""

import triton
import triton.language as tl
from triton.language.extra import cuda
from triton.language.target_info import cuda_capability_geq

FEW_PROGRAMS = tl.constexpr(2048)


@triton.jit
def let_next_kernel_start():
    if cuda_capability_geq(9):
        cuda.gdc_launch_dependents()


@triton.jit
def await_previous_kernel():
    """Returns once the previous kernel has finished and its writes can be seen."""
    if cuda_capability_geq(9):
        cuda.gdc_wait()


@triton.jit
def overlap_launches():
    """Starting a launch takes as long as a small one runs, so it should overlap the one before.

    A large grid does not signal, since that costs each of its programs some time.
    """
    await_previous_kernel()
    if tl.num_programs(0) <= FEW_PROGRAMS:
        let_next_kernel_start()
