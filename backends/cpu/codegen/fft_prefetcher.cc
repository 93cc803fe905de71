#include "backends/cpu/codegen/fft_prefetcher.h"

#include "backends/cpu/codegen/blocks.h"

namespace modelc::cpu {
namespace {

// More requests in one trip would only wait for each other.
constexpr int64_t kMostPerTrip = 32;

}  // namespace

FftPrefetcher::FftPrefetcher(Kernel& kernel, const FftLines& lines, int lanes, const Index& group,
                             const Index& first_line)
    : kernel_(kernel),
      lines_(lines),
      lanes_(lanes),
      group_(group),
      first_line_(first_line),
      line_(kernel.indices().space().Variable(lanes)) {}

// Each argument that the prologue reads all over is fetched once, for both parts.
void FftPrefetcher::FetchOperands(const Index& trip, int64_t trips) const {
  graph::FftOp op = lines_.op;
  IndexSpace& space = kernel_.indices().space();
  const mlir::Value operand = op.getOperand(0);
  const Index position = space.Variable(graph::SizesOf(operand)[op.getDim()]);
  llvm::SmallVector<Access> pending;
  for (mlir::Value input : op.getInputs()) pending.push_back({input, TilePoint(position)});
  llvm::SmallDenseSet<mlir::Value> seen;
  while (!pending.empty()) {
    const Access access = pending.pop_back_val();
    if (!seen.insert(access.value).second) continue;
    mlir::Operation* producer = access.value.getDefiningOp();
    if (!producer &&
        SurelyAtMost(graph::ElementCount(operand), graph::ElementCount(access.value))) {
      Fetch(kernel_.MemoryOf(access.value), OffsetOf(access), position, lines_.reads_rows, trip,
            trips);
    } else if (producer && (IsMove(producer) || mlir::isa<graph::Elementwise>(producer))) {
      pending.append(OperandAccesses(producer, access.point, space));
    }
  }
}

void FftPrefetcher::FetchResults(const Index& trip, int64_t trips) const {
  // Such results are best stored past the caches, which pairs never are.
  if (!lines_.pairing && graph::TypicalBytes(graph::TypeOf(DomainOf(kernel_.body()))) >=
                             kernel_.cpu().LeastStreamedBytes())
    return;
  graph::FftOp op = lines_.op;
  const Index position =
      kernel_.indices().space().Variable(graph::SizesOf(op.getResult(0))[op.getDim()]);
  const Index offset =
      OffsetOf({DomainOf(kernel_.body()), lines_.DomainPoint(TilePoint(position))});
  for (const Pointer& memory : kernel_.results())
    Fetch(memory, offset, position, lines_.writes_rows, trip, trips);
}

Point FftPrefetcher::TilePoint(const Index& position) const {
  return lines_.PointOf(group_, first_line_ + line_, position);
}

// The tile is some runs of memory, each of which is cut into pieces of one cache line.
void FftPrefetcher::Fetch(Pointer memory, const Index& offset, const Index& position, bool in_rows,
                          const Index& trip, int64_t trips) const {
  const Atom *along = position.AsAtom(), *across = line_.AsAtom();
  if (!along || !across) return;
  if (!in_rows) std::swap(along, across);
  const Size stride = offset.FirstStep(along);
  if (stride.is_open()) return;
  const int64_t step = std::max<int64_t>(std::abs(stride.fixed()), 1) * SizeOf(memory.dtype);
  const int64_t piece = std::max<int64_t>(kCacheLineBytes / step, 1);
  const int64_t pieces = llvm::divideCeil(along->size.fixed(), piece);
  const int64_t share = llvm::divideCeil(pieces * across->size.fixed(), trips);
  if (share > kMostPerTrip) return;
  for (int64_t own = 0; own < share; ++own) {
    // These divisions are by powers of two, unless columns have gaps.
    const Index number = trip * share + own;
    const Index run = in_rows ? number % lanes_ : number / pieces;
    const Index start = (in_rows ? number / lanes_ : number % pieces) * piece;
    const Index place = offset.Substitute([&](const Atom* atom) {
      return atom == along ? start : atom == across ? run : Index(atom);
    });
    kernel_.builder().Prefetch(kernel_.indices().Advance(memory, place));
  }
}

}  // namespace modelc::cpu
