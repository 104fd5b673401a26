// Programmatic dependent launch lets a second kernel start while the first is finishing, which
// hides part of the cost of launching it. Before sm_90, or if the launch does not ask for it, these
// functions do nothing and the two kernels run one after the other.
#pragma once

__device__ inline void let_next_kernel_start() {
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.launch_dependents;");
#endif
}

// Returns once the previous kernel has finished and its writes can be seen.
__device__ inline void await_previous_kernel() {
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

// Starting a launch takes as long as a small one runs, so it should happen while the one before is
// at work. A large grid does not signal, since that costs each of its blocks some time.
__device__ inline void overlap_launches() {
    constexpr unsigned kFewBlocks = 2048;
    await_previous_kernel();
    if (gridDim.x <= kFewBlocks) let_next_kernel_start();
}
