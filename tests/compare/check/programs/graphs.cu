// Builds a graph node by node, changes it, draws random numbers and takes Fourier transforms.
#include <cufftXt.h>
#include <curand.h>
#include <stdio.h>

__global__ void step(int* x, int factor, int term) { x[threadIdx.x] = x[threadIdx.x] * factor + term; }

void show(const float* values, int count) {
    cudaDeviceSynchronize();
    for (int i = 0; i < count; ++i) printf("%g%c", values[i] + 0.0f, i + 1 < count ? ' ' : '\n');
}

void transform() {
    float *x, *y;
    cudaMallocManaged(&x, 48), cudaMallocManaged(&y, 48);
    const auto complex = [](float* values) { return (cufftComplex*)values; };
    for (int i = 0; i < 12; ++i) x[i] = i + 1;
    cufftHandle plan;
    int size = 2;  // of two signals that are interleaved: 1+2i, 5+6i and 3+4i, 7+8i
    cufftPlanMany(&plan, 1, &size, &size, 2, 1, &size, 1, 2, CUFFT_C2C, 2);
    cufftExecC2C(plan, complex(x), complex(y), CUFFT_FORWARD), show(y, 8);
    long long length = 4;
    size_t workspace;
    cufftCreate(&plan);
    cufftXtMakePlanMany(plan, 1, &length, nullptr, 1, 1, CUDA_C_32F, nullptr, 1, 1, CUDA_C_32F, 1,
                        &workspace, CUDA_C_32F);
    cufftExecC2C(plan, complex(x), complex(y), CUFFT_INVERSE), show(y, 8);
    cufftPlan1d(&plan, 4, CUFFT_R2C, 2);  // in place, so the second starts at x[6]
    cufftExecR2C(plan, x, complex(x)), show(x, 12);
    cufftCreate(&plan), cufftMakePlan2d(plan, 2, 4, CUFFT_C2R, &workspace);
    cufftExecC2R(plan, complex(x), y), show(y, 8);
}

int main() {
    int *x, *host, factor = 2, term = 1;
    cudaMalloc(&x, 8), cudaMallocHost(&host, 8);
    cudaGraph_t graph, captured;
    cudaGraphCreate(&graph, 0);
    cudaGraphNode_t fill, kernel, child, copy, print;
    void* values[] = {&x, &factor, &term};
    const cudaKernelNodeParams launch = {(void*)step, 1, 2, 0, values};
    const cudaMemsetParams threes = {x, 0, 3, 4, 2, 1};
    const cudaHostNodeParams show = {[](void* at) { printf("%d\n", ((int*)at)[1]); }, host};
    cudaStream_t stream;
    cudaStreamCreate(&stream);
    cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
    for (int each : {10, 100}) step<<<1, 2, 0, stream>>>(x, each, 5);
    cudaStreamEndCapture(stream, &captured);

    cudaGraphAddKernelNode(&kernel, graph, nullptr, 0, &launch);
    cudaGraphAddMemsetNode(&fill, graph, nullptr, 0, &threes);
#if CUDART_VERSION >= 13000
    cudaGraphAddDependencies(graph, &fill, &kernel, nullptr, 1);
#else
    cudaGraphAddDependencies(graph, &fill, &kernel, 1);
#endif
    cudaGraphAddChildGraphNode(&child, graph, &kernel, 1, captured);
    cudaGraphAddMemcpyNode1D(&copy, graph, &child, 1, host, x, 8, cudaMemcpyDeviceToHost);
    cudaGraphAddHostNode(&print, graph, &copy, 1, &show);
    size_t count;
    cudaGraphGetNodes(graph, nullptr, &count);
    printf("%zu nodes\n", count);

    cudaGraphExec_t instance;
    cudaGraphInstantiateWithFlags(&instance, graph);
    factor = 3;  // which the node has copied by now
    cudaGraphLaunch(instance, stream), cudaDeviceSynchronize();
    cudaGraphExecKernelNodeSetParams(instance, kernel, &launch);
    cudaGraphLaunch(instance, stream), cudaDeviceSynchronize();
    cudaGraphExecUpdateResultInfo outcome;
    if (!cudaGraphExecUpdate(instance, graph, &outcome)) cudaGraphLaunch(instance, stream);
    cudaDeviceSynchronize();
    puts(cudaGetErrorName(cudaGraphExecUpdate(instance, captured, &outcome)));

    curandGenerator_t generator;
    curandCreateGenerator(&generator, CURAND_RNG_PSEUDO_DEFAULT);
    curandSetPseudoRandomGeneratorSeed(generator, 1234);
    float* drawn;
    cudaMallocManaged(&drawn, 16);
    curandGenerateUniform(generator, drawn, 2);
    curandGenerateNormal(generator, drawn + 2, 2, 1000, 0.01f);
    cudaDeviceSynchronize();
    printf("%.4f %.4f %.0f\n", drawn[0], drawn[1], drawn[3]);
    curandDestroyGenerator(generator);

    transform();

    void* spare;  // more than the machine may have, and never touched
    size_t left, total;
    cudaMemGetInfo(&left, &total);
    if (cudaMalloc(&spare, left) || cudaFree(spare)) return 1;
    cudaDeviceReset();
}
