#include "api/profiling/roofs.h"

#include <immintrin.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstring>

#include "runtime/cpus.h"
#include "runtime/mapping.h"
#include "runtime/status_macros.h"
#include "runtime/thread_pool.h"

namespace modelc::api {
namespace {

// Enough independent sums to fill two FMA pipes of any latency up to 6.
constexpr int kSums = 12;
constexpr int64_t kRounds = 20'000;

// In assembly, since a compiler may join or drop sums that nothing reads.
[[gnu::target("avx2,fma")]] void NarrowFmas() {
  const __m256 one = _mm256_set1_ps(1);
  __m256 sums[kSums] = {};
  for (int64_t round = 0; round < kRounds; ++round) {
#pragma unroll
    for (__m256& sum : sums) asm volatile("vfmadd231ps %1, %1, %0" : "+x"(sum) : "x"(one));
  }
}

[[gnu::target("avx512f")]] void WideFmas() {
  const __m512 one = _mm512_set1_ps(1);
  __m512 sums[kSums] = {};
  for (int64_t round = 0; round < kRounds; ++round) {
#pragma unroll
    for (__m512& sum : sums) asm volatile("vfmadd231ps %1, %1, %0" : "+v"(sum) : "v"(one));
  }
}

// One load brings in a whole cache line. One stream alone would not get all of the bandwidth.
void ReadLines(const volatile char* data, int64_t bytes) {
  constexpr int kStreams = 4;
  for (int64_t offset = 0; offset < bytes / kStreams; offset += 64) {
    for (int stream = 0; stream < kStreams; ++stream) data[stream * (bytes / kStreams) + offset];
  }
}

// The least of several tries, since other work on the machine can only slow one down.
double BestSeconds(int tries, absl::FunctionRef<void()> work) {
  using Clock = std::chrono::steady_clock;
  double best = INFINITY;
  for (int i = 0; i < tries; ++i) {
    const Clock::time_point start = Clock::now();
    work();
    best = std::min(best, std::chrono::duration<double>(Clock::now() - start).count());
  }
  return best;
}

double MeasureFlops(ThreadPool& pool, bool wide) {
  const int64_t items = 32 * pool.threads();
  const double seconds = BestSeconds(20, [&] {
    pool.ParallelFor(items, 1, [&](int64_t begin, int64_t end) {
      for (int64_t item = begin; item < end; ++item) (wide ? WideFmas : NarrowFmas)();
    });
  });
  return 2.0 * (wide ? 16 : 8) * kSums * kRounds * items / seconds;
}

absl::StatusOr<double> MeasureBandwidth(ThreadPool& pool) {
  constexpr int64_t kMiB = 1 << 20;
  const int64_t bytes =
      std::clamp<int64_t>(4 * sysconf(_SC_LEVEL3_CACHE_SIZE), 128 * kMiB, 256 * kMiB);
  ASSIGN_OR_RETURN(const Mapping memory, Mapping::Allocate(bytes));
  // Pages that were never written all share one page of zeros.
  pool.ParallelFor(bytes, 2 * kMiB, [&](int64_t begin, int64_t end) {
    std::memset(memory.data() + begin, 1, end - begin);
  });
  return bytes / BestSeconds(5, [&] {
           pool.ParallelFor(bytes, 2 * kMiB, [&](int64_t begin, int64_t end) {
             ReadLines(memory.data() + begin, end - begin);
           });
         });
}

}  // namespace

absl::StatusOr<Roofs> MeasureCpuRoofs(const format::Manifest& manifest, int threads) {
  const auto& features = manifest.required_features();
  // Threads beyond the CPUs would add time, and no speed.
  ThreadPool pool(std::min(threads, AvailableCpus()));
  Roofs roofs;
  roofs.flops_per_second =
      MeasureFlops(pool, std::count(features.begin(), features.end(), "avx512f") > 0);
  ASSIGN_OR_RETURN(roofs.bytes_per_second, MeasureBandwidth(pool));
  return roofs;
}

}  // namespace modelc::api
