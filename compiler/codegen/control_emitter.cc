#include "compiler/codegen/control_emitter.h"

#include "compiler/constants.h"
#include "compiler/indexing/access.h"
#include "runtime/artifact/format.h"

namespace modelc {
namespace {

using mlir::Operation;

// An inner loop that takes no more than this share of the fuel is never stopped.
constexpr double kShareOfUnstopped = 0.25;

}  // namespace

ControlEmitter::ControlEmitter(plan::KernelOp kernel, KernelBuilder& builder,
                               const Capacity& capacity)
    : plan_(kernel.getBlock()),
      builder_(builder),
      capacity_(capacity),
      first_result_(kernel.getBlock().getNumArguments()),
      scratch_buffer_(first_result_ + kernel.getYielded().size()) {
  const auto fuel = kernel.getRoot()->getAttrOfType<mlir::IntegerAttr>(kFuelAttribute);
  if (fuel) fuel_ = fuel.getInt();
}

void ControlEmitter::Emit() {
  if (fuel_ > 0) {
    int64_t loops = 0;
    FindStoppables(plan_.root(), loops);
    fuel_left_ = Variable(DType::kI64);
    position_ = Variable(DType::kI32);
    const Place* word = Add({Level::kMemory, DType::kI32, 1, 0, first_result_});
    moved_.push_back({TensorType(builder_.context(), {DType::kI32, {1}}), position_, word,
                      /*has_initial_value=*/true, /*is_result=*/true});
  }
  PlaceTensors();
  Enter();
  Take(plan_.root());
  Leave();
}

int64_t ControlEmitter::ClaimScratch(int64_t bytes) {
  return std::exchange(scratch_bytes_,
                       scratch_bytes_ + format::AlignUp(bytes, format::kBufferAlignment));
}

const ControlEmitter::Place* ControlEmitter::Add(const Place& place) {
  const Place& added = all_places_.emplace_back(place);
  if (place.level != Level::kMemory) Allocate(added);
  return &added;
}

const ControlEmitter::Place* ControlEmitter::InScratch(DType dtype, int64_t count) {
  return Add({Level::kMemory, dtype, count, scratch_buffer_, scratch_buffer_,
              ClaimScratch(count * SizeOf(dtype))});
}

// Numbers the loops in which the kernel may stop, from 1, so that each step has a range of them.
void ControlEmitter::FindStoppables(Operation* step, int64_t& loops) {
  const double operations = plan_.OperationsOf(step, fuel_ / kMostLaunchesOnFuel);
  if (step->getNumRegions() == 0 || operations <= kShareOfUnstopped * fuel_) return;
  Stoppable stoppable{.first = loops + 1};
  loops += !mlir::isa<plan::CaseOp>(step);
  for (mlir::Region& region : step->getRegions()) {
    for (Operation& inner : region.front()) FindStoppables(&inner, loops);
  }
  stoppable.last = loops;
  if (mlir::isa<plan::ForOp>(step)) {
    stoppable.counter = Variable(DType::kI64);
    moved_.push_back({TensorType(builder_.context(), {DType::kI64, {1}}), stoppable.counter,
                      InScratch(DType::kI64, 1), /*has_initial_value=*/false, /*is_result=*/false});
  }
  if (stoppable.last >= stoppable.first) stoppables_[step] = stoppable;
}

void ControlEmitter::PlaceTensors() {
  // Between two turns of the root, no temporary is alive.
  const bool saves_temporaries = stoppables_.size() > 1;
  const auto levels = ChooseLevels(plan_, capacity_);
  for (const auto& [buffer, tensor] : plan_.tensors()) {
    const Level level = levels.at(buffer);
    const DType dtype = DTypeOf(tensor.type.getElementType());
    const bool is_port = tensor.argument || tensor.result;
    const int64_t count = is_port && graph::IsOpen(tensor.type) ? 0 : graph::CountOf(tensor.type);
    const Place* home = nullptr;
    if (is_port) {
      const unsigned written_to = tensor.result ? first_result_ + *tensor.result : *tensor.argument;
      home = Add({Level::kMemory, dtype, count, tensor.argument.value_or(written_to), written_to,
                  /*offset=*/0, tensor.is_written && level == Level::kMemory});
    } else if (level == Level::kMemory || saves_temporaries) {
      home = InScratch(dtype, count);
    }
    const Place* working = level == Level::kMemory ? home
                                                   : Add({.level = level,
                                                          .dtype = dtype,
                                                          .count = count,
                                                          .is_written = tensor.is_written});
    places_[buffer] = working;
    if (home && home != working) {
      moved_.push_back({tensor.type, working, home, tensor.argument.has_value(),
                        tensor.result && tensor.is_written});
    }
  }
}

void ControlEmitter::Enter() {
  for (const Moved& each : moved_) {
    if (each.has_initial_value) Run(plan_.Copier(each.type), {each.home, each.working});
  }
  if (fuel_ == 0) return;
  Write(*fuel_left_, builder_.Integer(fuel_));
  // The rest may be saved before a step has written them, so they start as zeros.
  auto rest =
      llvm::make_filter_range(moved_, [](const Moved& each) { return !each.has_initial_value; });
  auto clear = [&] {
    for (const Moved& each : rest) Run(plan_.Clearer(each.type), each.working);
  };
  auto restore = [&] {
    for (const Moved& each : rest) Run(plan_.Copier(each.type), {each.home, each.working});
  };
  builder_.When(IsRunning(), clear, restore);
}

void ControlEmitter::Leave() {
  auto put_back = [&](auto which) {
    for (const Moved& each : llvm::make_filter_range(moved_, which))
      Run(plan_.Copier(each.type), {each.working, each.home});
  };
  if (fuel_ > 0) {
    Write(*position_, -Position());
    builder_.When(~IsRunning(), [&] {
      put_back([](const Moved& each) { return !each.has_initial_value && !each.is_result; });
    });
  }
  put_back([](const Moved& each) { return each.is_result; });
}

void ControlEmitter::Take(Operation* step) {
  if (stoppables_.contains(step)) {
    auto choice = mlir::dyn_cast<plan::CaseOp>(step);
    return choice ? TakeStoppableBranch(choice) : TakeStoppableLoop(step);
  }
  if (auto launch = mlir::dyn_cast<plan::LaunchOp>(step)) {
    Run(plan_.PartOf(launch), llvm::map_to_vector(launch.getOperands(), [&](mlir::Value buffer) {
          return places_.at(buffer);
        }));
  } else if (auto counted = mlir::dyn_cast<plan::ForOp>(step)) {
    builder_.For(builder_.Integer(0), builder_.Integer(static_cast<int64_t>(counted.getTurns())),
                 {}, [&](Val, const Vals& none) {
                   TakeAll(*counted.getBody());
                   return none;
                 });
  } else if (auto loop = mlir::dyn_cast<plan::WhileOp>(step)) {
    auto test = [&](const Vals&) {
      TakeAll(loop.getCondition().front());
      return Read(*places_.at(loop.getPredicate()));
    };
    builder_.While({}, test, [&](const Vals& none) {
      TakeAll(loop.getBodySteps().front());
      return none;
    });
  } else {
    Dispatch(Read(*places_.at(mlir::cast<plan::CaseOp>(step).getIndex())), step->getRegions());
  }
}

void ControlEmitter::TakeAll(mlir::Block& steps) {
  if (llvm::any_of(steps, [&](Operation& step) { return stoppables_.contains(&step); }))
    return TakeWhileRunning(steps);
  for (Operation& step : steps) Take(&step);
}

// For steps that the kernel may have to skip. A stoppable one sees to that itself.
void ControlEmitter::TakeWhileRunning(mlir::Block& steps) {
  for (auto next = steps.begin(); next != steps.end();) {
    if (stoppables_.contains(&*next)) {
      Take(&*next++);
      continue;
    }
    builder_.When(IsRunning(), [&] {
      while (next != steps.end() && !stoppables_.contains(&*next)) Take(&*next++);
    });
  }
}

// As an unsigned number, an index that no branch has is beyond the last.
void ControlEmitter::Dispatch(Val choice, llvm::MutableArrayRef<mlir::Region> branches,
                              int64_t first) {
  if (branches.size() == 1) return TakeAll(branches[0].front());
  const int64_t half = std::ssize(branches) / 2;
  builder_.When(
      Bitcast(choice, DType::kU32) < first + half,
      [&] { Dispatch(choice, branches.take_front(half), first); },
      [&] { Dispatch(choice, branches.drop_front(half), first + half); });
}

Val ControlEmitter::Seeks(const Stoppable& stoppable) {
  const Val position = Position();
  return (position >= stoppable.first) & (position <= stoppable.last);
}

double ControlEmitter::OwnOperations(Operation* step) const {
  double operations = fuel_ / kMostLaunchesOnFuel;
  for (mlir::Region& region : step->getRegions()) {
    for (Operation& inner : region.front()) {
      if (!stoppables_.contains(&inner)) {
        operations += plan_.OperationsOf(&inner, fuel_ / kMostLaunchesOnFuel);
      } else if (mlir::isa<plan::CaseOp>(inner)) {
        operations += OwnOperations(&inner);
      }
    }
  }
  return operations;
}

void ControlEmitter::TakeStoppableLoop(Operation* loop) {
  const Stoppable stoppable = stoppables_.at(loop);
  const Place* counter = stoppable.counter;
  auto when_running = [&](llvm::function_ref<void()> code) { builder_.When(IsRunning(), code); };
  auto pay_or_stop = [&] {
    const Val fuel = Read(*fuel_left_);
    Write(*fuel_left_, fuel - static_cast<int64_t>(OwnOperations(loop)));
    Write(*position_, Select(fuel > 0, 0, builder_.Integer(-stoppable.first, DType::kI32)));
  };
  auto has_turn = [&]() -> Vals {
    if (counter) return {Read(*counter) < mlir::cast<plan::ForOp>(loop).getTurns()};
    return {Read(*places_.at(mlir::cast<plan::WhileOp>(loop).getPredicate()))};
  };
  // If the kernel still skips after the condition, it is to a loop in the body.
  auto test = [&](const Vals&) {
    builder_.When(IsRunning() | Equal(Position(), stoppable.first), pay_or_stop);
    if (!counter) TakeWhileRunning(loop->getRegion(0).front());
    return builder_.If(IsRunning(), has_turn, Vals{Position() > 0})[0];
  };
  auto turn = [&](const Vals& none) {
    TakeAll(loop->getRegions().back().front());
    if (counter) when_running([&] { Write(*counter, Read(*counter) + 1); });
    return none;
  };
  builder_.When(IsRunning() | Seeks(stoppable), [&] {
    builder_.While({}, test, turn);
    if (counter) when_running([&] { Write(*counter, builder_.Integer(0)); });
  });
}

// The index may have changed since the branch was entered, so the position says which it was.
void ControlEmitter::TakeStoppableBranch(plan::CaseOp choice) {
  builder_.When(IsRunning() | Seeks(stoppables_.at(choice)), [&] {
    Val sought = builder_.Integer(0, DType::kI32);
    for (mlir::Region& branch : choice.getBranches()) {
      for (Operation& step : branch.front()) {
        if (stoppables_.contains(&step))
          sought = Select(Seeks(stoppables_.at(&step)), branch.getRegionNumber(), sought);
      }
    }
    auto index = [&]() -> Vals { return {Read(*places_.at(choice.getIndex()))}; };
    Dispatch(builder_.If(IsRunning(), index, Vals{sought})[0], choice.getBranches());
  });
}

}  // namespace modelc
