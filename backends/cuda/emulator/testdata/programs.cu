// Small CUDA programs whose results nvcc_test.cc knows.

#include <cuda_pipeline.h>
#include <mma.h>

#define KERNEL extern "C" __global__ void

KERNEL Sum(const int* in, int* out, int size) {
  __shared__ int partial[8];
  int sum = 0;
  for (int i = blockIdx.x * 256 + threadIdx.x; i < size; i += gridDim.x * 256) sum += in[i];
  for (int step = 16; step > 0; step /= 2) sum += __shfl_down_sync(~0u, sum, step);
  if (threadIdx.x % 32 == 0) partial[threadIdx.x / 32] = sum;
  __syncthreads();
  if (threadIdx.x >= 8) return;
  sum = partial[threadIdx.x];
  for (int step = 4; step > 0; step /= 2) sum += __shfl_xor_sync(0xff, sum, step);
  if (threadIdx.x == 0) atomicAdd(out, sum);
}

KERNEL Transpose(const int* in, int* out, int size) {
  __shared__ int tile[32][33];
  const int x = threadIdx.x, left = blockIdx.x * 32, top = blockIdx.y * 32;
  for (int y = threadIdx.y; y < 32; y += 8) tile[y][x] = in[(top + y) * size + left + x];
  __syncthreads();
  for (int y = threadIdx.y; y < 32; y += 8) out[(left + y) * size + top + x] = tile[x][y];
}

KERNEL Collatz(const int* in, int* out, int) {
  int visits[16] = {};
  for (int n = in[threadIdx.x]; n != 1; n = n % 2 ? 3 * n + 1 : n / 2) ++visits[n % 16];
  out[threadIdx.x] = visits[threadIdx.x % 16];
}

KERNEL SumReversedTiles(const int* in, int* out, int tiles) {
  extern __shared__ int stages[][64];
  const int t = threadIdx.x;
  int sum = 0;
  for (int i = 0; i <= tiles; ++i) {
    if (i < tiles) __pipeline_memcpy_async(&stages[i % 2][t], &in[64 * i + t], sizeof(int));
    __pipeline_commit();
    __pipeline_wait_prior(1);
    __syncthreads();
    if (i > 0) sum += stages[(i - 1) % 2][63 - t];
    __syncthreads();
  }
  out[t] = sum;
}

KERNEL Math(const float* in, double* out, int) {
  const float x = in[threadIdx.x];
  const double y = x;
  const double results[] = {expf(x),       logf(x),   sinf(x * 1e6f), tanhf(x), erff(x),
                            powf(x, 2.5f), rsqrtf(x), exp(y),         log(y),   cbrt(y)};
  for (int i = 0; i < 10; ++i) out[10 * threadIdx.x + i] = results[i];
}

KERNEL WmmaProduct(const half* in, float* out, int) {
  using namespace nvcuda::wmma;
  fragment<matrix_a, 16, 16, 16, half, row_major> a;
  fragment<matrix_b, 16, 16, 16, half, row_major> b;
  fragment<accumulator, 16, 16, 16, float> sums;
  fill_fragment(sums, 0);
  for (int k = 0; k < 32; k += 16) {
    load_matrix_sync(a, in + blockIdx.y * 16 * 32 + k, 32);
    load_matrix_sync(b, in + 1024 + k * 32 + blockIdx.x * 16, 32);
    mma_sync(sums, a, b, sums);
  }
  store_matrix_sync(out + blockIdx.y * 16 * 32 + blockIdx.x * 16, sums, 32, mem_row_major);
}

// Of bf16. Each warp makes 16 rows by 8 columns.
KERNEL MmaProduct(const uint4* in, float* out, int) {
  __shared__ __align__(16) short tiles[2][32][32];
  const int lane = threadIdx.x, left = threadIdx.y * 8, top = threadIdx.z * 16;
  const int thread = threadIdx.z * 128 + threadIdx.y * 32 + lane;
  reinterpret_cast<uint4*>(tiles)[thread] = in[thread];
  __syncthreads();
  float c[4] = {};
  for (int k = 0; k < 32; k += 16) {
    unsigned a[4], b[2];
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(a[0]), "=r"(a[1]), "=r"(a[2]), "=r"(a[3])
                 : "l"(&tiles[0][top + lane % 16][k + lane / 16 * 8]));
    asm volatile("ldmatrix.sync.aligned.m8n8.x2.trans.shared.b16 {%0, %1}, [%2];"
                 : "=r"(b[0]), "=r"(b[1])
                 : "l"(__cvta_generic_to_shared(&tiles[1][k + lane % 16][left])));
    asm("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 "
        "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
  }
  for (int i = 0; i < 4; ++i) {
    out[(top + lane / 4 + i / 2 * 8) * 32 + left + lane % 4 * 2 + i % 2] = c[i];
  }
}
