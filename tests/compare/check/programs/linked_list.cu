// Threads allocate a list's nodes, and a later kernel adds them up, by a virtual call, and frees them.
#include <cstdio>

struct Node {
    int value;
    Node* next;
    __device__ Node(int value, Node* next) : value(value), next(next) {}
    __device__ virtual int worth() const { return value; }
};

__global__ void build(Node** heads) {
    Node* head = nullptr;
    for (int i = 0; i <= threadIdx.x; ++i) head = new Node{i, head};
    heads[threadIdx.x] = head;
}

__global__ void add_up(Node** heads, int* total) {
    for (Node *node = heads[threadIdx.x], *next; node; node = next) {
        atomicAdd(total, node->worth());
        next = node->next;
        delete node;
    }
    if (threadIdx.x == 0) printf("%s\n", malloc(1ull << 40) ? "a terabyte" : "too large");
}

int main() {
    Node** heads;
    int* total;
    cudaMalloc(&heads, 40 * sizeof *heads);
    cudaMallocManaged(&total, sizeof *total);
    *total = 0;
    build<<<1, 40>>>(heads);
    add_up<<<1, 40>>>(heads, total);
    cudaDeviceSynchronize();
    printf("%d\n", *total);
    cudaFree(heads), cudaFree(total);
}
