#include "backends/cuda/codegen/tma_pipeline.h"

#include "dialects/assertion.h"
#include "llvm/Support/FormatVariadic.h"

namespace modelc::cuda {

TmaPipeline::TmaPipeline(Function& function, int64_t stages, int readers, int editors)
    : Pipeline(function, stages),
      mbarriers_(function.ReserveShared(DType::kU64, kMbarrierBytes / sizeof(uint64_t))),
      editors_(editors) {
  auto initialise = [&](const Index& mbarrier, int arrivals) {
    builder_.Assembly(llvm::formatv("mbarrier.init.shared::cta.b64 [$0], {0};", arrivals), {},
                      AddressOf(mbarrier));
  };
  function.IfBelow(function.thread(), 1, [&](const Index&) {
    for (int64_t stage = 0; stage < stages; ++stage) {
      initialise(Full(stage), 1);
      initialise(Empty(stage), readers);
      if (editors > 0) initialise(Edited(stage), editors);
    }
    for (int64_t crew : {0, 1}) initialise(Order(crew), readers);
    builder_.Assembly("fence.mbarrier_init.release.cluster;");
  });
  builder_.Barrier();
}

Val TmaPipeline::AddressOf(const Index& mbarrier) const {
  return builder_.SharedAddress(function_.indices().Advance(mbarriers_, mbarrier));
}

void TmaPipeline::Wait(const Index& mbarrier, const Index& phase) const {
  const Vals operands = {AddressOf(mbarrier),
                         function_.indices().Emit((phase + 2) % 2, DType::kI32)};
  builder_.While(
      {},
      [&](const Vals&) {
        return ~builder_.Test("mbarrier.try_wait.parity.shared::cta.b64 holds, [$1], $2;",
                              operands);
      },
      [](const Vals& none) { return none; });
}

void TmaPipeline::Arrive(const Index& mbarrier) const {
  builder_.WarpBarrier();
  function_.IfBelow(function_.thread() % kWarpSize, 1, [&](const Index&) {
    builder_.Assembly("mbarrier.arrive.shared::cta.b64 _, [$0];", {}, AddressOf(mbarrier));
  });
}

// One box for each panel.
void TmaPipeline::Start(const Load& load, const Index& stage) const {
  const SharedTile tile = load.tile.Stage(stage);
  const bool by_depth = tile.depth_is_minor();
  const std::optional<StridedMatrices>& matrices = load.matrix.strided;
  const std::optional<TensorMap> map =
      matrices ? matrices->MapFor(by_depth ? load.lines : tile.depth()) : std::nullopt;
  if (!matrices || !map) llvm_unreachable("a schedule has TMA only for matrices that have boxes");
  const Val map_address = function_.TensorMapParameter(*map);

  std::string coordinates = "$3";
  for (int dim = 1; dim < map->sizes_size(); ++dim) coordinates += ", $" + std::to_string(3 + dim);
  const std::string text = llvm::formatv(
      "cp.async.bulk.tensor.{0}d.shared::cluster.global.mbarrier::complete_tx::bytes "
      "[$0], [$1, {1}], [$2];",
      map->sizes_size(), "{" + coordinates + "}");
  for (int64_t column = 0; column < (by_depth ? tile.depth() : load.lines); column += map->box(0)) {
    const int64_t line = by_depth ? 0 : column, depth = by_depth ? column : 0;
    Vals operands = {builder_.SharedAddress(tile.At(load.own_line + line, depth)), map_address,
                     AddressOf(Full(stage))};
    const Index first_row = by_depth ? load.first_line : load.first_depth;
    const Index first_column = by_depth ? load.first_depth : load.first_line;
    for (const Index& at : matrices->CornerOf(load.matrix.member, first_row, first_column + column))
      operands.push_back(function_.indices().Emit(at, DType::kI32));
    builder_.Assembly(text, {}, operands);
  }
}

void TmaPipeline::Fill(const Index& turn, llvm::ArrayRef<Load> loads) {
  const Index stage = StageOf(turn);
  int64_t bytes = 0;
  for (const Load& load : loads)
    bytes += load.lines * load.tile.depth() * SizeOf(load.tile.dtype());
  function_.IfBelow(function_.thread(), kWarpSize, [&](const Index&) {
    Wait(Empty(stage), turn / stages_ - 1);
    builder_.When(builder_.Test("elect.sync _|holds, -1;"), [&] {
      builder_.Assembly(
          llvm::formatv("mbarrier.arrive.expect_tx.shared::cta.b64 _, [$0], {0};", bytes), {},
          AddressOf(Full(stage)));
      for (const Load& load : loads) Start(load, stage);
    });
    builder_.WarpBarrier();
  });
}

void TmaPipeline::Await(const Index& turn) {
  Wait(Full(StageOf(turn)), turn / stages_);
  if (editors_ > 0) Wait(Edited(StageOf(turn)), turn / stages_);
}

void TmaPipeline::Release(const Index& turn) { Arrive(Empty(StageOf(turn))); }

void TmaPipeline::IncludeEarlierCopies() {
  builder_.CommitCopies();
  builder_.WaitForCopies(0);
  builder_.PublishShared();
  builder_.Barrier();
}

void TmaPipeline::Edit(const Index& turn, llvm::function_ref<void()> edit) {
  MODELC_ASSERT(editors_ > 0 && "readers wait for editors only if they were told of them");
  Wait(Full(StageOf(turn)), turn / stages_);
  edit();
  builder_.PublishShared();
  Arrive(Edited(StageOf(turn)));
}

// The end of run r completes phase r / 2 of the other crew's mbarrier.
void TmaPipeline::BeginRun(const Index& run) { Wait(Order(run % 2), (run + 1) / 2 - 1); }
void TmaPipeline::EndRun(const Index& run) { Arrive(Order((run + 1) % 2)); }

}  // namespace modelc::cuda
