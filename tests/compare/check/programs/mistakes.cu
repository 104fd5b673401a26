// Makes the mistake that its argument names. Each is on the line that has that name in quotes.
#include <assert.h>
#include <cublas_v2.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct Pair {
    float* data;
    int n;
};

__global__ void twice(float* x, int n) {  // "plain call"
    if (threadIdx.x < n) x[threadIdx.x] *= 2;  // "overrun" "unwritten" "host pointer" "stale"
}
__global__ void last(Pair pair) { pair.data[pair.n] = 1; }    // "struct"
__global__ void widen(short* out, double* x) { *out = *x; }  // "unwritten double"
__global__ void copy(const float* x, float* y) { y[threadIdx.x] = x[threadIdx.x]; }
__global__ void grow(const float* x, float* y) { *y = *x + 1; }

int main(int argc, char** argv) {
    const auto makes = [&](const char* name) { return strcmp(argv[1], name) == 0; };
    float host[9] = {1, 2}, *d_x, *d_y, *shared;
    const size_t bytes = 8 * sizeof(float);
    cudaMalloc((void**)&d_x, 8 * sizeof(float));
    cudaMalloc(&d_y, bytes);
    cudaMallocManaged(&shared, bytes);
    if (!makes("unwritten")) cudaMemcpy(d_x, host, bytes, cudaMemcpyHostToDevice);
    puts("started");

    if (makes("long copy")) cudaMemcpy(d_x + 1, host, bytes, cudaMemcpyHostToDevice);
    if (makes("long memset")) cudaMemset(d_x, 0, bytes + 1);
    if (makes("direction")) cudaMemcpy(d_x, host, bytes, cudaMemcpyDeviceToHost);
    if (makes("no peer")) cudaMemcpyPeer(d_y, 1, d_x, 0, bytes);
    if (makes("long peer copy")) cudaMemcpyPeerAsync(d_y, 0, d_x + 1, 0, bytes);
    if (makes("large block")) twice<<<1, 2048>>>(d_x, 8);
    if (makes("no opt-in")) twice<<<1, 8, 50000>>>(d_x, 8);
    if (makes("host pointer")) twice<<<1, 8>>>(host, 8);
    if (makes("struct")) last<<<1, 1>>>({d_x, 8});
    if (makes("unwritten double")) widen<<<1, 1>>>((short*)d_x, (double*)d_y);
    if (makes("stale")) cudaFree(d_x);
    if (makes("dereference")) printf("%f\n", d_x[1]);
    if (makes("free of host")) cudaFree(host);
    if (makes("null")) *(volatile int*)argv[argc] = 1;
    assert(!makes("assertion"));
    if (makes("copies junk")) cudaMemcpy(host, d_y, bytes, cudaMemcpyDeviceToHost);
    if (void (*volatile call)(float*, int) = twice; makes("plain call")) call(d_x, 8);
    if (cublasHandle_t blas; makes("multiplies junk") && !cublasCreate(&blas))
        cublasSgemm(blas, {}, {}, 1, 1, 1, host, d_x, 1, d_y, 1, host, d_y + 1, 1);
    twice<<<1, 32>>>(d_x, makes("overrun") ? 9 : 8);

    // A second argument says how it then fails to end.
    const auto then = [&](const char* name) { return argc > 2 && strcmp(argv[2], name) == 0; };
    if (then("dies")) raise(SIGKILL);
    if (then("interrupts")) kill(atoi(argv[3]), SIGINT);
    while (then("hangs") || then("interrupts")) pause();
    if (then("is huge")) twice<<<1 << 20, 1024>>>(d_x, 8);
    if (then("crawls")) twice<<<1 << 17, 1024>>>(d_x, 8);

    // Each launch would come out wrong if the one before were taken to stand for it.
    for (int i = 0; makes("repeats") && i < 5; ++i) {
        if (i == 1) cudaMemset(d_y, 0, bytes);
        if (i == 2) cudaMemcpy(d_x, d_x + 1, sizeof(float), cudaMemcpyDeviceToDevice);
        for (int again = 0; again < 2; ++again) {
            i < 3 ? copy<<<1, 1>>>(d_x, d_y) : grow<<<1, 1>>>(d_y, d_y);
            cudaMemcpy(host, d_y, sizeof(float), cudaMemcpyDeviceToHost);
        }
        printf("%g ", host[0]);
    }
    // The copy changes nothing from its second time on, until the doubling changes its input.
    for (int i = 0; makes("benchmark") && i < 600; ++i) {
        copy<<<1, 8>>>(d_x, d_y);
        if (i % 200 == 100) twice<<<1, 8>>>(d_x, 8);
    }
    copy<<<1, 8>>>(makes("benchmark") ? d_y : d_x, shared);
    if (makes("no wait")) printf("%g\n", shared[1]);
    cudaDeviceSynchronize();
    printf("%g %s\n", shared[1], cudaGetErrorName(cudaGetLastError()));

    cudaFree(d_x);
    if (makes("double free")) cudaFree(d_x);
    if (!makes("leak")) cudaFree(d_y);
    cudaFree(shared);
    if (makes("exit")) exit(42);
}
