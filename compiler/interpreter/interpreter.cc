#include "compiler/interpreter/interpreter.h"

#include "compiler/constants.h"
#include "compiler/expand/solvers/expansion.h"
#include "compiler/interpreter/ops.h"
#include "compiler/interpreter/symbol_values.h"
#include "llvm/ADT/TypeSwitch.h"

namespace modelc::interpreter {

namespace {

using Results = mlir::FailureOr<HostTensors>;

// One run of a block. Its values are dropped after their last use.
class Frame {
 public:
  Frame(mlir::Block& block, const Frame* outer, SymbolValues& symbols, uint64_t seed)
      : block_(block), outer_(outer), symbols_(symbols), seed_(seed) {}

  Results Run(HostTensors arguments) {
    llvm::DenseMap<mlir::Value, mlir::Operation*> last_users;
    for (mlir::Operation& op : block_) {
      for (mlir::Value value : graph::ValuesUsedBy(&op)) last_users[value] = &op;
    }
    Define(block_.getArguments(), std::move(arguments));
    for (mlir::Operation& op : llvm::drop_end(block_)) {
      Results results = Execute(&op, OperandsOf(op));
      if (failed(results)) return mlir::failure();
      Define(op.getResults(), std::move(*results));
      for (mlir::Value value : graph::ValuesUsedBy(&op)) {
        if (last_users[value] == &op) values_.erase(value);
      }
    }
    return OperandsOf(block_.back());
  }

 private:
  void Define(mlir::ValueRange values, HostTensors tensors) {
    for (auto [value, tensor] : llvm::zip_equal(values, tensors))
      values_[value] = std::move(tensor);
  }

  HostTensor Lookup(mlir::Value value) const {
    return value.getParentBlock() == &block_ ? values_.at(value) : outer_->Lookup(value);
  }

  HostTensors OperandsOf(mlir::Operation& op) const {
    HostTensors operands;
    for (mlir::Value operand : op.getOperands()) operands.push_back(Lookup(operand));
    return operands;
  }

  Results Enter(mlir::Region& region, const HostTensors& arguments) const {
    return Frame(region.front(), this, symbols_, seed_).Run(arguments);
  }

  Results Repeat(graph::ForOp loop, HostTensors inputs) const {
    const auto arguments = loop.getBody().getArguments();
    auto is_stack = [&](size_t input) { return graph::StackOf(arguments[input]) != nullptr; };
    // Copies of a tensor share their elements, so a stack gets its own before it is written.
    for (size_t state = 0; state < loop.getNumResults(); ++state) {
      if (is_stack(state))
        inputs[state] = HostTensor::CopyOf(inputs[state].spec(), inputs[state].data());
    }
    for (int64_t turn = 0; turn < static_cast<int64_t>(loop.getTurns()); ++turn) {
      auto part_of = [&](size_t input) {
        const int64_t row = loop.getStarts()[input] + turn * loop.getSteps()[input];
        return inputs[input].data() +
               row * SpecOf(symbols_.Fixed(graph::TypeOf(arguments[input]))).bytes();
      };
      HostTensors given = inputs;
      for (size_t input = 0; input < inputs.size(); ++input) {
        if (is_stack(input))
          given[input] = HostTensor::CopyOf(SpecOf(symbols_.Fixed(graph::TypeOf(arguments[input]))),
                                            part_of(input));
      }
      const Results next = Enter(loop.getBody(), given);
      if (failed(next)) return mlir::failure();
      for (auto [state, value] : llvm::enumerate(*next)) {
        if (is_stack(state)) {
          llvm::copy(value.bytes(), part_of(state));
        } else {
          inputs[state] = value;
        }
      }
    }
    inputs.resize(loop.getNumResults());
    return inputs;
  }

  Results Repeat(graph::WhileOp loop, const HostTensors& initial) const {
    Results state = initial;
    while (succeeded(state) && succeeded(symbols_.DefineFrom(loop, *state))) {
      const Results proceed = Enter(loop.getCondition(), *state);
      if (failed(proceed)) break;
      if ((*proceed)[0].IntegerAt(0) == 0) return state;
      state = Enter(loop.getBody(), *state);
    }
    return mlir::failure();
  }

  Results Choose(graph::CaseOp choice, const HostTensors& operands) const {
    const uint64_t index = operands[0].IntegerAt(0);
    Results results =
        Enter(choice->getRegion(std::min<uint64_t>(index, choice->getNumRegions() - 1)),
              {operands.begin() + 1, operands.end()});
    if (failed(results) || failed(symbols_.DefineFrom(choice, *results))) return mlir::failure();
    return results;
  }

  Results Execute(mlir::Operation* op, const HostTensors& operands) const {
    return llvm::TypeSwitch<mlir::Operation*, Results>(op)
        .Case([&](graph::CaseOp choice) { return Choose(choice, operands); })
        .Case<graph::ForOp, graph::WhileOp>([&](auto loop) { return Repeat(loop, operands); })
        .Case([&](graph::SeedOp) { return HostTensors{HostTensor::CopyOf({DType::kU64}, &seed_)}; })
        .Case([&](graph::DefineSizeOp define) -> Results {
          if (failed(symbols_.Define(define.getSymbol(), operands[0].IntegerAt(0), op->getLoc())))
            return mlir::failure();
          return HostTensors();
        })
        .Default([&](mlir::Operation*) {
          if (!graph::HasOpenSizes(op)) return Evaluate(op, operands);
          return Evaluate(&symbols_.FixedCopy(op)->front(), operands);
        });
  }

  mlir::Block& block_;
  const Frame* outer_;
  SymbolValues& symbols_;
  uint64_t seed_;
  llvm::DenseMap<mlir::Value, HostTensor> values_;
};

// A solver means what its expansion for a target without kernels does.
Results Solve(graph::SolverOp op, const HostTensors& operands) {
  mlir::Region region;
  mlir::OpBuilder ops(op.getContext());
  const llvm::SmallVector<mlir::Location> locations(operands.size(), op.getLoc());
  mlir::Block* block = ops.createBlock(&region, {}, op.getInputs().getTypes(), locations);
  graph::Builder builder(ops, op.getLoc());
  const graph::Builder::Values results =
      expand::ExpandSolver(builder, op, block->getArguments(), {});
  if (!builder.ok()) return mlir::failure();
  graph::YieldOp::create(ops, op.getLoc(), results);
  return Run(*block, operands);
}

}  // namespace

Results Evaluate(mlir::Operation* op, const HostTensors& operands) {
  using namespace graph;  // NOLINT(google-build-using-namespace): this lists the whole dialect.
  return llvm::TypeSwitch<mlir::Operation*, Results>(op)
      .Case<Elementwise, IotaOp, BroadcastOp, ReshapeOp, TransposeOp, SliceOp, PadOp, ConcatOp,
            GatherOp, ReduceOp, ReduceWindowOp, ScanOp, ScatterOp, SortOp, DotOp, ConvOp, FftOp,
            ToTilesOp, FromTilesOp>([&](auto typed) { return HostTensors{Apply(typed, operands)}; })
      .Case<RelayoutOp, BarrierOp>([&](auto) { return operands; })
      .Case([&](FusionOp fusion) { return Run(fusion.getBody().front(), operands); })
      .Case([&](SolverOp solver) { return Solve(solver, operands); })
      .Case([&](ConstantOp constant) -> Results {
        const std::optional<HostTensor> stored = ToTensor(constant.getValue());
        if (!stored) return constant.emitError("this constant's data was left out of the file");
        return HostTensors{Unpack(*stored, constant.getType())};
      })
      .Case([&](SizeOp size) {
        const int64_t value = size.getSize().fixed();
        return HostTensors{HostTensor::CopyOf({DType::kI64}, &value)};
      })
      .Case([&](RequireOp check) -> Results {
        if (check.getSize().fixed() >= 0) return HostTensors();
        return mlir::emitError(check.getLoc(), check.getMessage());
      })
      .Case([&](AssertOp check) -> Results {
        if (!llvm::is_contained(operands[0].elements<bool>(), false)) return HostTensors();
        return mlir::emitError(check.getLoc(), check.getMessage());
      })
      .Default([](mlir::Operation* other) { return other->emitOpError("cannot be interpreted"); });
}

Results Run(mlir::Block& block, HostTensors arguments, uint64_t seed) {
  SymbolValues symbols;
  if (failed(symbols.DefineInputs(block, arguments))) return mlir::failure();
  return Frame(block, nullptr, symbols, seed).Run(std::move(arguments));
}

}  // namespace modelc::interpreter
