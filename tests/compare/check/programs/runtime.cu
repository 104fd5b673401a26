// Uses each family of runtime calls rightly, and prints the line of any result that is wrong.
#include <cooperative_groups.h>
#include <cublasLt.h>
#include <cublas_v2.h>
#include <cuda.h>

#include <cstdio>
#include <cstdlib>

#define EXPECT(condition) ((condition) || printf("wrong at line %d\n", __LINE__))
#define OK(call) EXPECT((call) == 0)

constexpr int N = 96;
__constant__ float weights[2];
__device__ int launches = 5;
__managed__ int total;

struct View {
    const float* data;
    int length;
};

template <class T>
__global__ void weigh(const T* middle, T* out) {
    extern __shared__ float staged[];
    staged[threadIdx.x] = middle[int(threadIdx.x) - N / 2];
    __syncthreads();
    out[threadIdx.x] = weights[0] * staged[N - 1 - threadIdx.x] + weights[1];
    if (threadIdx.x == 0) ++launches;
}

__global__ void add_up(View view, float** table) {
    atomicAdd(&total, int(view.data[threadIdx.x % view.length] + table[0][threadIdx.x]));
}

extern "C" __global__ void count_up(double* x) { x[threadIdx.x] += 1; }

__global__ void shift(int* x) {
    auto grid = cooperative_groups::this_grid();
    x[grid.thread_rank()] = grid.thread_rank();
    grid.sync();
    x[64 + grid.thread_rank()] = x[63 - grid.thread_rank()];
}

__global__ void __cluster_dims__(2) greet() {
    // Unlike __syncthreads, a hand-written barrier may be reached at two places.
    if (threadIdx.x < 32) {
        asm volatile("bar.sync 0;");
    } else {
        if (blockIdx.x == 1 && threadIdx.x == 32) printf("from the device\n");
        __syncwarp();
        asm volatile("bar.sync  0;");
    }
}

__global__ void load_box(const __grid_constant__ CUtensorMap map, float* out) {
    __shared__ alignas(128) float box[8];
    __shared__ uint64_t full;
    const unsigned to = __cvta_generic_to_shared(box), barrier = __cvta_generic_to_shared(&full);
    asm volatile(
        "{ .reg .pred done; mbarrier.init.shared.b64 [%1], 1; fence.proxy.async;"
        "mbarrier.arrive.expect_tx.shared.b64 _, [%1], 32;"
        "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes"
        " [%0], [%2, {4, 1}], [%1];"
        "again: mbarrier.try_wait.parity.shared.b64 done, [%1], 0; @!done bra again; }"
        :
        : "r"(to), "r"(barrier), "l"(&map)
        : "memory");
    *out = box[5];
}

struct Owner {  // its destructor runs after main(), and so nothing leaks
    float* data;
    Owner() { OK(cudaMalloc(&data, N * sizeof(float))); }
    ~Owner() { OK(cudaFree(data)); }
} x;

float* use_kernels() {
    float host[N], *y, **table, given[] = {2, 1};
    for (int i = 0; i < N; ++i) host[i] = i;
    OK(cudaMallocManaged(&y, sizeof host));
    OK(cudaMalloc(&table, sizeof(float*)));
    OK(cudaMemcpy(x.data, host, sizeof host, cudaMemcpyHostToDevice));
    OK(cudaMemcpy(table, &x.data, sizeof(float*), cudaMemcpyDefault));
    OK(cudaMemcpyToSymbol(weights, given, sizeof given));
    OK(cudaFuncSetAttribute(weigh<float>, cudaFuncAttributeMaxDynamicSharedMemorySize, 60000));
    weigh<<<1, N, 60000>>>(x.data + N / 2, y);
    add_up<<<1, 4>>>({x.data + 10, 2}, table);
    int count;
    OK(cudaMemcpyFromSymbol(&count, launches, sizeof count));
    EXPECT(y[0] == 2 * (N - 1) + 1 && y[N - 1] == 1 && count == 6 && total == 42 + 6);
    OK(cudaFree(table));

    int* ranks;
    OK(cudaMallocHost(&ranks, 128 * sizeof(int)));
    void* arguments[] = {&ranks};
    OK(cudaLaunchCooperativeKernel(shift, 2, 32, arguments));
    OK(cudaDeviceSynchronize());
    EXPECT(ranks[64] == 63 && ranks[127] == 0);
    OK(cudaFreeHost(ranks));

    cudaLaunchAttribute cluster = {cudaLaunchAttributeClusterDimension};
    cluster.val.clusterDim = {2, 1, 1};
    cudaLaunchConfig_t config = {2, 64, 0, nullptr, &cluster, 1};
    OK(cudaLaunchKernelEx(&config, greet));
    OK(cudaDeviceSynchronize());
    return y;
}

void use_streams() {
    cudaStream_t stream;
    cudaEvent_t start, stop;
    cudaGraph_t graph;
    cudaGraphExec_t replay;
    double *sums, back[2][2];
    size_t pitch;
    float time;
    OK(cudaStreamCreate(&stream) || cudaEventCreate(&start) || cudaEventCreate(&stop));
    OK(cudaMallocPitch(&sums, &pitch, sizeof back[0], 2));
    OK(cudaMemsetAsync(sums, 0, 2 * pitch, stream));
    OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    count_up<<<1, 2, 0, stream>>>(sums);
    OK(cudaStreamEndCapture(stream, &graph) || cudaGraphInstantiate(&replay, graph));
    OK(cudaEventRecord(start, stream));
    for (int i = 0; i < 5; ++i) OK(cudaGraphLaunch(replay, stream));
    OK(cudaEventRecord(stop, stream) || cudaEventSynchronize(stop));
    OK(cudaEventElapsedTime(&time, start, stop));
    OK(cudaMemcpy2D(back, sizeof back[0], sums, pitch, sizeof back[0], 2, cudaMemcpyDeviceToHost));
    EXPECT(back[0][1] == 5 && back[1][0] == 0 && time > 0);
    OK(cudaFree(sums) || cudaStreamDestroy(stream));
}

void use_libraries(float* y) {
    // x holds 0, 1, 2 and so on. A is its first 3x2, B is the next 3x2, and C is A's transpose
    // times B.
    cublasHandle_t handle;
    const float one = 1, two = 2, zero = 0;
    const float *a = x.data, *b = x.data + 6;
    OK(cublasCreate(&handle));
    OK(cublasSgemm(handle, CUBLAS_OP_T, CUBLAS_OP_N, 2, 2, 3, &two, a, 3, b, 3, &zero, y, 2));
    OK(cudaDeviceSynchronize());
    EXPECT(y[0] == 46 && y[1] == 172 && y[2] == 64 && y[3] == 244);
    OK(cublasGemmStridedBatchedEx(handle, CUBLAS_OP_N, CUBLAS_OP_N, 1, 1, 2, &one, a, CUDA_R_32F, 1,
                                  2, b, CUDA_R_32F, 2, 0, &one, y, CUDA_R_32F, 1, 3, 2,
                                  CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT));
    OK(cublasSgemv(handle, CUBLAS_OP_N, 3, 2, &one, a, 3, b, 1, &zero, y + 4, 1));
    float dot, norm, sum;
    OK(cublasSgeam(handle, CUBLAS_OP_T, CUBLAS_OP_N, 2, 3, &two, a, 3, &one, b, 2, y + 8, 2));
    OK(cublasSaxpy(handle, 2, &two, a + 1, -2, y + 12, 1) || cublasSscal(handle, 1, &two, y + 8, 1));
    OK(cublasSdot(handle, 3, a, 1, b, 2, &dot) || cublasSnrm2(handle, 2, a + 3, 1, &norm));
    OK(cublasSasum(handle, 4, b, 1, &sum) || cublasScopy(handle, 1, b + 1, 1, y + 7, 1));
    OK(cublasDestroy(handle) || cudaDeviceSynchronize());
    EXPECT(y[8] == 12 && y[9] == 6 + 7 && y[12] == 14 + 6 && y[13] == 21 + 2);
    EXPECT(dot == 8 + 20 && norm > 4.999f && norm < 5.001f && sum == 30 && y[7] == 7);
    EXPECT(y[0] == 46 + 7 && y[3] == 244 + 33 && y[4] == 21 && y[6] == 47);

    // The first product again, halved and negated, and then with a bias and a ReLU.
    cublasLtHandle_t light;
    cublasLtMatmulDesc_t product;
    cublasLtMatrixLayout_t tall, square;
    const int flip = CUBLAS_OP_T, epilogue = CUBLASLT_EPILOGUE_RELU_BIAS;
    const float minus = -1, *bias = x.data + 90;
    OK(cublasLtCreate(&light) || cublasLtMatmulDescCreate(&product, CUBLAS_COMPUTE_32F, CUDA_R_32F));
    OK(cublasLtMatmulDescSetAttribute(product, CUBLASLT_MATMUL_DESC_TRANSA, &flip, 4));
    OK(cublasLtMatmulDescSetAttribute(product, CUBLASLT_MATMUL_DESC_EPILOGUE, &epilogue, 4));
    OK(cublasLtMatmulDescSetAttribute(product, CUBLASLT_MATMUL_DESC_BIAS_POINTER, &bias, 8));
    OK(cublasLtMatrixLayoutCreate(&tall, CUDA_R_32F, 3, 2, 3));
    OK(cublasLtMatrixLayoutCreate(&square, CUDA_R_32F, 2, 2, 2));
    OK(cublasLtMatmul(light, product, &minus, a, tall, b, tall, &zero, y, square, y, square, nullptr,
                      nullptr, 0, 0));
    OK(cudaDeviceSynchronize());
    EXPECT(y[0] == 90 - 23 && y[1] == 91 - 86 && y[2] == 90 - 32 && y[3] == 0);

    decltype(&cuTensorMapEncodeTiled) encode;
    OK(cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", (void**)&encode, 12000, 0));
    CUtensorMap map;
    const cuuint64_t sizes[] = {8, N / 8}, strides[] = {32};
    const cuuint32_t box[] = {4, 2}, steps[] = {1, 1};
    OK(encode(&map, CU_TENSOR_MAP_DATA_TYPE_FLOAT32, 2, x.data, sizes, strides, box, steps, {}, {},
              {}, {}));
    load_box<<<1, 1>>>(map, y);
    OK(cudaDeviceSynchronize());
    EXPECT(y[0] == 2 * 8 + 5);
}

int main(int argc, char** argv) {
    cudaDeviceProp card;
    int warp, blocks, number = 0;
    OK(cudaGetDeviceProperties(&card, 0) || cudaDeviceGetAttribute(&warp, cudaDevAttrWarpSize, 0));
    OK(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, count_up, 256, 0));
    EXPECT(card.major == 9 && card.maxThreadsDim[2] == 64 && warp == 32 && blocks == 8);
    cudaFuncAttributes facts;
    OK(cudaFuncGetAttributes(&facts, load_box));
    EXPECT((facts.sharedSizeBytes + 15) / 16 == 3 && facts.maxThreadsPerBlock == 1024);
    cudaFuncCache preference;
    EXPECT(!cudaDeviceGetCacheConfig(&preference) && preference == cudaFuncCachePreferNone);
    EXPECT(cudaDeviceEnablePeerAccess(1, 0) == cudaErrorInvalidDevice);
    EXPECT(cudaSetDevice(1) == cudaErrorInvalidDevice);
    puts(cudaGetErrorString(cudaGetLastError()));
    float* y = use_kernels();
    use_streams();
    use_libraries(y);
    OK(cudaFree(y) || cudaGetLastError());
    if (argc > 1 && scanf("%d", &number) == 1) printf("%s %d\n", argv[1], number + 1);
    exit(argc > 2 ? atoi(argv[2]) : 0);
}
