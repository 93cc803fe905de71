// Emits fusions that read an argument across the direction in which they write.
//
// A block takes a square of the domain. Its warps read each such argument along the argument's own
// rows, into shared memory, and then run the body along the result's rows.

#include "backends/cuda/codegen/kernel.h"
#include "compiler/constants.h"
#include "compiler/indexing/loop_nest.h"

namespace modelc::cuda {
namespace {

constexpr int64_t kSide = kWarpSize, kWarps = kBlockThreads / kWarpSize;
constexpr size_t kMaxStagedArguments = 8;

// With one more word in each row, a column lies in all the banks.
int64_t PitchOf(DType dtype) {
  return kSide + std::max<int64_t>(sizeof(uint32_t) / SizeOf(dtype), 1);
}

}  // namespace

void Emit(Kernel& kernel, const TransposeSchedule&) {
  const SizesRef shape = graph::SizesOf(DomainOf(kernel.body()));
  const LoopNest nest = LoopNest::Of(kernel.body());
  const LoopRun &down = nest.runs[*nest.transposed_run], &across = nest.runs.back();
  const Sizes squares = llvm::map_to_vector<6>(nest.runs, [&](const LoopRun& run) {
    return &run == &down || &run == &across ? CeilDiv(run.size, kSide) : run.size;
  });
  Function& function = kernel.AddFunction(graph::Product(squares));
  IndexEmitter& indices = function.indices();
  const Point square = Delinearize(function.block(), squares);
  const Index top = square[*nest.transposed_run] * kSide, left = square.back() * kSide;
  const Index lane = function.thread() % kWarpSize, warp = function.thread() / kWarpSize;

  // The accesses in terms of two placeholders.
  const Index row = indices.space().Variable(down.size),
              column = indices.space().Variable(across.size);
  Point point(shape.size());
  for (auto [run, position] : llvm::zip(nest.runs, square))
    PlaceRun(run, &run == &down ? row : &run == &across ? column : position, shape, point);
  auto at = [&](PointRef general, const Index& y, const Index& x) {
    auto replace = [&](const Atom* atom) {
      return atom == row.AsAtom() ? y : atom == column.AsAtom() ? x : Index(atom);
    };
    return llvm::map_to_vector<4>(general,
                                  [&](const Index& index) { return index.Substitute(replace); });
  };
  std::vector<std::pair<Access, Pointer>> staged;
  for (const Access& access : TraceAccesses(kernel.body(), point, indices.space())) {
    if (access.value.getDefiningOp() || staged.size() == kMaxStagedArguments) continue;
    const Index offset = OffsetOf(access);
    const Size step = offset.FirstStep(column.AsAtom());
    if (offset.FirstStep(row.AsAtom()) != 1 || (step.least() >= -1 && step.most() <= 1) ||
        !indices.IsBound(at(offset, 0, 0)[0]))
      continue;
    const DType dtype = DTypeOf(access.value);
    staged.emplace_back(access, function.AllocateShared(dtype, kSide * PitchOf(dtype)));
  }

  for (int64_t round = 0; round < kSide / kWarps; ++round) {
    const Index x = warp + round * kWarps;
    const Index read_row = function.Limited(top + lane, down.size),
                read_column = function.Limited(left + x, across.size);
    for (const auto& [access, tile] : staged) {
      const Index offset = OffsetOf({access.value, at(access.point, read_row, read_column)});
      indices.Store(tile, x * PitchOf(tile.dtype) + lane,
                    indices.Load(function.memory().Of(access.value), offset));
    }
  }
  function.builder().Barrier();
  indices.For(kSide / kWarps, [&](const Index& round) {
    const Index y = warp + round * kWarps;
    function.IfBelow(top + y, down.size, [&](const Index& own_row) {
      function.IfBelow(left + lane, across.size, [&](const Index& own_column) {
        PointerElements elements = function.NewElementEmitter();
        for (const auto& [access, tile] : staged) {
          elements.Provide({access.value, at(access.point, own_row, own_column)},
                           indices.Load(tile, lane * PitchOf(tile.dtype) + y));
        }
        elements.Finish(at(point, own_row, own_column));
      });
    });
  });
}

}  // namespace modelc::cuda
