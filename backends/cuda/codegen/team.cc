#include "backends/cuda/codegen/team.h"

namespace modelc::cuda {

Index MemberOf(Function& function, Team team) {
  return function.thread() / team.stride % team.size;
}

Index ItemOf(Function& function, Team team) {
  const int64_t teams = kBlockThreads / team.size;
  return function.block() * teams +
         (team.stride == 1 ? function.thread() / team.size : function.thread() % teams);
}

// Within a warp by shuffles, and between warps through shared memory.
Vals CombineTeam(Function& function, Team team, Vals sums,
                 llvm::function_ref<Vals(const Vals&, const Vals&)> combine) {
  Builder& builder = function.builder();
  const int64_t span = team.size * team.stride, apart = std::max<int64_t>(team.stride, kWarpSize);
  for (int distance = team.stride; distance < std::min(span, apart); distance *= 2) {
    const Vals others =
        llvm::map_to_vector<2>(sums, [&](Val sum) { return builder.ExchangeWith(sum, distance); });
    sums = combine(sums, others);
  }
  if (span <= apart) return sums;

  IndexEmitter& indices = function.indices();
  const Index& thread = function.thread();
  function.ReuseShared();
  const auto cells = llvm::map_to_vector(sums, [&](Val sum) {
    return function.AllocateShared(sum.dtype, kBlockThreads * sum.lanes());
  });
  auto offset = [&](const Index& of, Val like) {
    return of * like.lanes() + indices.Lane(like.lanes());
  };
  for (auto [memory, sum] : llvm::zip(cells, sums)) indices.Store(memory, offset(thread, sum), sum);
  builder.Barrier();
  auto part = [&](const Index& warp) {
    Vals parts;
    const Index from = thread / span * span + thread % team.stride + warp * apart;
    for (auto [memory, sum] : llvm::zip(cells, sums))
      parts.push_back(indices.Load(memory, offset(from, sum)));
    return parts;
  };
  // Without a loop, LLVM moves the combining past the barrier, to where the total is used. All the
  // parts are then in registers at once.
  const Vals total = indices.For(
      span / apart - 1, part(0),
      [&](const Index& warp, const Vals& so_far) { return combine(so_far, part(warp + 1)); });
  builder.Barrier();
  return total;
}

}  // namespace modelc::cuda
