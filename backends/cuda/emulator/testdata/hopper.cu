// Small CUDA programs for sm_90a, whose results nvcc_test.cc knows. They use the toolkit's own
// wrappers wherever it has them.

#include <cuda.h>

#include <cuda/ptx>

#define KERNEL extern "C" __global__ void
#define MAP const __grid_constant__ CUtensorMap

namespace ptx = cuda::ptx;

__device__ void Wait(uint64_t* barrier, int parity) {
  while (!ptx::mbarrier_try_wait_parity(barrier, parity)) {
  }
}

__device__ bool IsElected() {
  int elected;
  asm volatile("{ .reg .pred p; elect.sync _|p, -1; selp.b32 %0, 1, 0, p; }" : "=r"(elected));
  return elected;
}

// Of rows of 128 swizzled bytes.
__device__ uint64_t Descriptor(const float* tile) {
  return __cvta_generic_to_shared(tile) >> 4 | uint64_t{1024 >> 4} << 32 | uint64_t{1} << 62;
}

#define SUMS(s) \
  "+f"(s[0]), "+f"(s[1]), "+f"(s[2]), "+f"(s[3]), "+f"(s[4]), "+f"(s[5]), "+f"(s[6]), "+f"(s[7])

// c = a · bᵀ in tf32, where b has at most 16 rows. It is persistent: each block takes tiles of 128
// rows in turn. One warp group loads, and two multiply 64 rows each and store them.
KERNEL __launch_bounds__(384, 1) Gemm(MAP a, MAP b, MAP c, int tiles, int steps) {
  constexpr int kStages = 2;
  struct alignas(1024) Stage {
    float a[128][32], b[16][32];
  };
  __shared__ Stage stages[kStages];
  __shared__ alignas(128) float results[2][64][16];
  __shared__ uint64_t full[kStages], empty[kStages];
  const int group = threadIdx.x / 128, thread = threadIdx.x % 128;
  if (threadIdx.x == 0) {
    asm volatile("prefetch.tensormap [%0];" ::"l"(&a));
    for (int i = 0; i < kStages; ++i) {
      ptx::mbarrier_init(&full[i], 1);
      ptx::mbarrier_init(&empty[i], 8);
    }
    ptx::fence_mbarrier_init(ptx::sem_release, ptx::scope_cluster);
  }
  __syncthreads();

  int turn = 0;
  if (group == 2) {
    asm volatile("setmaxnreg.dec.sync.aligned.u32 40;");
    if (thread >= 32 || !IsElected()) return;
    for (int tile = blockIdx.x; tile < tiles; tile += gridDim.x) {
      for (int step = 0; step < steps; ++step, ++turn) {
        const int i = turn % kStages;
        Wait(&empty[i], turn / kStages % 2 ^ 1);
        ptx::mbarrier_arrive_expect_tx(ptx::sem_release, ptx::scope_cta, ptx::space_shared,
                                       &full[i], uint32_t{sizeof(Stage)});
        ptx::cp_async_bulk_tensor(ptx::space_cluster, ptx::space_global, stages[i].a, &a,
                                  {32 * step, 128 * tile}, &full[i]);
        ptx::cp_async_bulk_tensor(ptx::space_cluster, ptx::space_global, stages[i].b, &b,
                                  {32 * step, 0}, &full[i]);
      }
    }
    return;
  }

  asm volatile("setmaxnreg.inc.sync.aligned.u32 232;");
  auto release = [&](int of_turn) {
    if (thread % 32 == 0) ptx::mbarrier_arrive(&empty[of_turn % kStages]);
  };
  for (int tile = blockIdx.x; tile < tiles; tile += gridDim.x) {
    float sums[8] = {};
    for (int step = 0; step < steps; ++step, ++turn) {
      const Stage& stage = stages[turn % kStages];
      Wait(&full[turn % kStages], turn / kStages % 2);
      asm volatile("wgmma.fence.sync.aligned;" : SUMS(sums)::"memory");
      for (int k = 0; k < 32; k += 8) {
        asm volatile(
            "wgmma.mma_async.sync.aligned.m64n16k8.f32.tf32.tf32 "
            "{%0, %1, %2, %3, %4, %5, %6, %7}, %8, %9, 1, 1, 1;"
            : SUMS(sums)
            : "l"(Descriptor(&stage.a[64 * group][k])), "l"(Descriptor(&stage.b[0][k])));
      }
      asm volatile("wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 1;" ::: "memory");
      if (step > 0) release(turn - 1);
    }
    asm volatile("wgmma.wait_group.sync.aligned 0;" : SUMS(sums)::"memory");
    release(turn - 1);

    ptx::cp_async_bulk_wait_group_read(ptx::n32_t<0>());
    asm volatile("bar.sync %0, 128;" ::"r"(1 + group) : "memory");
    for (int i = 0; i < 8; ++i) {
      const int row = thread / 32 * 16 + thread % 32 / 4 + i / 2 % 2 * 8;
      results[group][row][i / 4 * 8 + thread % 4 * 2 + i % 2] = sums[i];
    }
    ptx::fence_proxy_async(ptx::space_shared);
    asm volatile("bar.sync %0, 128;" ::"r"(1 + group) : "memory");
    if (thread == 0) {
      ptx::cp_async_bulk_tensor(ptx::space_global, ptx::space_shared, &c,
                                {0, 128 * tile + 64 * group}, results[group]);
      ptx::cp_async_bulk_commit_group();
    }
  }
  ptx::cp_async_bulk_wait_group(ptx::n32_t<0>());
}

// Reverses 64 words, by way of a bulk copy and a barrier that is waited for by its state.
KERNEL Reverse(const int* in, int* out, int) {
  __shared__ alignas(16) int words[64];
  __shared__ uint64_t barrier;
  if (threadIdx.x == 0) {
    ptx::mbarrier_init(&barrier, 64);
    ptx::fence_proxy_async();
  }
  __syncthreads();
  uint64_t state;
  if (threadIdx.x == 0) {
    ptx::cp_async_bulk(ptx::space_cluster, ptx::space_global, words, in, 256, &barrier);
    state = ptx::mbarrier_arrive_expect_tx(ptx::sem_release, ptx::scope_cta, ptx::space_shared,
                                           &barrier, 256);
  } else {
    state = ptx::mbarrier_arrive(&barrier);
  }
  while (!ptx::mbarrier_try_wait(&barrier, state)) {
  }
  out[threadIdx.x] = words[63 - threadIdx.x];
}
