#include "runtime/artifact/sizes.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "runtime/status_macros.h"
#include "runtime/text.h"

namespace modelc {
namespace {

using format::Expression;

// These stand in for a value.
constexpr int64_t kUnknown = INT64_MIN, kOverflow = INT64_MIN + 1;

int64_t Combine(Expression::Kind kind, int64_t a, int64_t b) {
  if (a <= kOverflow || b <= kOverflow) return std::min(a, b);
  int64_t result = 0;
  switch (kind) {
    case Expression::SUM:
      return __builtin_add_overflow(a, b, &result) ? kOverflow : std::max(result, kOverflow);
    case Expression::PRODUCT:
      return __builtin_mul_overflow(a, b, &result) ? kOverflow : std::max(result, kOverflow);
    case Expression::QUOTIENT:
      b = std::max<int64_t>(b, 1);
      return a / b - (a % b < 0);
    case Expression::MINIMUM:
      return std::min(a, b);
    default:
      return std::max(a, b);
  }
}

// The symbol that a dimension is, if it is nothing else.
std::optional<int> SymbolAt(const format::Manifest& manifest, const format::Port& port, int dim) {
  if (!IsOpen(port)) return std::nullopt;
  const Expression& size = manifest.expressions(port.sizes(dim));
  return size.kind() == Expression::SYMBOL ? std::optional<int>(size.number()) : std::nullopt;
}

absl::Status WrongShape(const format::Port& port, const std::vector<int64_t>& shape,
                        const std::string& why) {
  return absl::InvalidArgumentError(Format("input '%s' is %s, but got the shape [%s]%s",
                                           port.name(), TypeText(port), absl::StrJoin(shape, ", "),
                                           why));
}

std::string Subject(std::string_view node) { return node.empty() ? "" : std::string(node) + ": "; }

}  // namespace

RunSizes::RunSizes(const format::Manifest& manifest)
    : manifest_(&manifest),
      symbols_(manifest.symbols_size(), kUnknown),
      assigned_(manifest.symbols_size()),
      memos_(manifest.expressions_size()) {}

absl::Status RunSizes::Start(const format::Variant& variant, InputShapes shapes) {
  variant_ = &variant;
  std::ranges::fill(symbols_, kUnknown);
  ++epoch_;
  if (std::ssize(shapes) != variant.inputs_size()) {
    return absl::InvalidArgumentError(Format("the model has %d input(s), but got %d shape(s)",
                                             variant.inputs_size(), shapes.size()));
  }
  for (int i = 0; i < variant.inputs_size(); ++i)
    RETURN_IF_ERROR(BindInput(variant.inputs(i), shapes[i]));
  for (int i = 0; i < variant.inputs_size(); ++i) {
    const format::Port& port = variant.inputs(i);
    for (int dim = 0; dim < port.sizes_size(); ++dim) {
      const uint32_t size = port.sizes(dim);
      if (Value(size) != shapes[i][dim]) return WrongShape(port, shapes[i], Where({&size, 1}));
    }
    if (!BytesOf(port)) return BadPort("input", port);
  }
  return FinishStart();
}

absl::Status RunSizes::Start(const format::Variant& variant) {
  variant_ = &variant;
  if (manifest_->expressions().empty()) return absl::OkStatus();
  std::ranges::fill(symbols_, kUnknown);
  ++epoch_;
  for (const format::Port& port : variant.inputs()) {
    if (!IsOpen(port)) continue;
    return absl::InvalidArgumentError(Format(
        "input '%s' is %s, so set the inputs' shapes before the run", port.name(), TypeText(port)));
  }
  return FinishStart();
}

// A symbol takes its value from the first dimension that it is.
absl::Status RunSizes::BindInput(const format::Port& port, const std::vector<int64_t>& shape) {
  if (!Admits(port, shape)) return WrongShape(port, shape, "");
  for (int dim = 0; dim < port.shape_size(); ++dim) {
    if (shape[dim] < 0) return WrongShape(port, shape, ", which has a negative size");
    const std::optional<int> index = SymbolAt(*manifest_, port, dim);
    if (!index || symbols_[*index] != kUnknown) continue;
    const format::Symbol& symbol = manifest_->symbols(*index);
    if (shape[dim] < symbol.least() || shape[dim] > symbol.most()) {
      return WrongShape(
          port, shape,
          Format(", and %s must be from %d to %d", symbol.name(), symbol.least(), symbol.most()));
    }
    symbols_[*index] = shape[dim];
  }
  return absl::OkStatus();
}

absl::Status RunSizes::FinishStart() {
  for (const format::Step& step : variant_->steps()) {
    if (!step.has_require()) break;
    RETURN_IF_ERROR(Require(step.require()));
  }
  for (const format::Port& port : variant_->outputs()) {
    if (!port.is_late() && !BytesOf(port)) return BadPort("output", port);
  }
  return absl::OkStatus();
}

int64_t RunSizes::Evaluate(uint32_t index) const {
  Memo& memo = memos_[index];
  if (memo.epoch != epoch_) memo = {Compute(manifest_->expressions(index)), epoch_};
  return memo.value;
}

int64_t RunSizes::Compute(const Expression& expression) const {
  if (expression.kind() == Expression::CONSTANT) return std::max(expression.number(), kOverflow);
  if (expression.kind() == Expression::SYMBOL) return symbols_[expression.number()];
  int64_t value = Evaluate(expression.operands(0));
  for (int i = 1; i < expression.operands_size(); ++i)
    value = Combine(expression.kind(), value, Evaluate(expression.operands(i)));
  return value;
}

std::optional<int64_t> RunSizes::Value(uint32_t expression) const {
  const int64_t value = Evaluate(expression);
  return value > kOverflow ? std::optional(value) : std::nullopt;
}

std::optional<uint64_t> RunSizes::Count(uint32_t expression) const {
  const int64_t value = Evaluate(expression);
  return value >= 0 && value <= kMostBytes ? std::optional<uint64_t>(value) : std::nullopt;
}

void RunSizes::GetShape(const format::Port& port, std::vector<int64_t>& shape) const {
  shape.assign(port.shape().begin(), port.shape().end());
  for (int dim = 0; dim < port.sizes_size(); ++dim)
    shape[dim] = std::max(Evaluate(port.sizes(dim)), format::kOpen);
}

TensorSpec RunSizes::SpecOf(const format::Port& port) const {
  TensorSpec spec{DType{port.dtype()}};
  GetShape(port, spec.shape);
  return spec;
}

std::optional<uint64_t> RunSizes::BytesOf(const format::Port& port) const {
  if (!IsOpen(port)) return port.bytes();
  // As for TensorSpec::IsValid, an empty dimension does not excuse the others.
  int64_t bytes = SizeOf(DType{port.dtype()});
  bool is_empty = false;
  for (const uint32_t expression : port.sizes()) {
    const int64_t size = Evaluate(expression);
    if (size < 0 || __builtin_mul_overflow(bytes, std::max<int64_t>(size, 1), &bytes))
      return std::nullopt;
    is_empty |= size == 0;
  }
  if (is_empty) return 0;
  return bytes <= kMostBytes ? std::optional<uint64_t>(bytes) : std::nullopt;
}

uint64_t RunSizes::PlanBlocks(std::span<BlockPlace> places) const {
  constexpr uint64_t kBeyondAnyMemory = uint64_t{1} << 62;
  uint64_t end = variant_->arena_bytes();
  const uint64_t floor = std::min(end, kBeyondAnyMemory);
  for (int index = 0; index < variant_->blocks_size(); ++index) {
    const format::Block& block = variant_->blocks(index);
    if (block.is_late()) continue;
    uint64_t offset = floor;
    for (const uint32_t below : block.above())
      offset = std::max(offset, places[below].offset + places[below].bytes);
    offset = format::AlignUp(std::min(offset, kBeyondAnyMemory), format::kBufferAlignment);
    places[index] = {offset, Count(block.bytes()).value_or(0)};
    end = std::max(end, offset + places[index].bytes);
  }
  return end;
}

absl::Status RunSizes::Require(const format::Require& step) const {
  const uint32_t size = step.size();
  const int64_t value = Evaluate(size);
  if (value >= 0) return absl::OkStatus();
  return Failure(
      Subject(step.node()) + (value > kOverflow ? step.message() : "a size overflows 64 bits"),
      {&size, 1});
}

absl::Status RunSizes::Define(uint32_t index, int64_t value) {
  const format::Symbol& symbol = manifest_->symbols(index);
  if (value < symbol.least() || value > symbol.most()) {
    return absl::FailedPreconditionError(Format("%sthe size %s is %d, but must be from %d to %d%s",
                                                Subject(symbol.node()), symbol.name(), value,
                                                symbol.least(), symbol.most(), WhereInputs()));
  }
  if (std::exchange(symbols_[index], value) != value) ++epoch_;
  return absl::OkStatus();
}

absl::Status RunSizes::Assign(const format::Assign& step) {
  for (int i = 0; i < step.symbols_size(); ++i) {
    assigned_[i] = Evaluate(step.sizes(i));
    if (assigned_[i] < 0)
      return BadCount(manifest_->symbols(step.symbols(i)).node(), step.sizes(i));
  }
  for (int i = 0; i < step.symbols_size(); ++i)
    RETURN_IF_ERROR(Define(step.symbols(i), assigned_[i]));
  return absl::OkStatus();
}

std::vector<bool> RunSizes::SymbolsOf(std::span<const uint32_t> expressions) const {
  std::vector<bool> is_used(memos_.size()), symbols(symbols_.size());
  for (const uint32_t index : expressions) is_used[index] = true;
  for (int index = manifest_->expressions_size() - 1; index >= 0; --index) {
    if (!is_used[index]) continue;
    const Expression& expression = manifest_->expressions(index);
    if (expression.kind() == Expression::SYMBOL) symbols[expression.number()] = true;
    for (const uint32_t operand : expression.operands()) is_used[operand] = true;
  }
  return symbols;
}

std::string RunSizes::OriginOf(int symbol) const {
  for (const format::Port& port : variant_->inputs()) {
    for (int dim = 0; dim < port.sizes_size(); ++dim) {
      if (SymbolAt(*manifest_, port, dim) == symbol)
        return Format("dimension %d of input '%s'", dim, port.name());
    }
  }
  const std::string& node = manifest_->symbols(symbol).node();
  return node.empty() ? "computed by the model" : "computed at " + node;
}

std::string RunSizes::List(const std::vector<bool>& symbols) const {
  std::string text;
  for (int index = 0; index < manifest_->symbols_size(); ++index) {
    if (!symbols[index] || symbols_[index] == kUnknown) continue;
    text += Format("%s %s is %d (%s)", text.empty() ? ", where" : " and",
                   manifest_->symbols(index).name(), symbols_[index], OriginOf(index));
  }
  return text;
}

std::string RunSizes::Where(std::span<const uint32_t> expressions) const {
  return List(SymbolsOf(expressions));
}

std::string RunSizes::WhereInputs() const {
  std::vector<bool> symbols;
  for (const format::Symbol& symbol : manifest_->symbols())
    symbols.push_back(!symbol.is_computed());
  return List(symbols);
}

absl::Status RunSizes::Failure(const std::string& what,
                               std::span<const uint32_t> expressions) const {
  const std::vector<bool> symbols = SymbolsOf(expressions);
  bool depends_on_data = false;
  for (int index = 0; index < manifest_->symbols_size(); ++index)
    depends_on_data |= symbols[index] && manifest_->symbols(index).is_computed();
  return {
      depends_on_data ? absl::StatusCode::kFailedPrecondition : absl::StatusCode::kInvalidArgument,
      what + List(symbols)};
}

absl::Status RunSizes::BadCount(std::string_view node, uint32_t expression) const {
  const int64_t value = Evaluate(expression);
  const char* flaw = value > kOverflow && value < 0 ? "is negative" : "is too large";
  return Failure(Subject(node) + "a size " + (value == kUnknown ? "has no value" : flaw),
                 {&expression, 1});
}

absl::Status RunSizes::BadPort(std::string_view kind, const format::Port& port) const {
  const bool is_negative =
      std::ranges::any_of(port.sizes(), [&](uint32_t size) { return Value(size).value_or(0) < 0; });
  return Failure(Format("%s '%s' is %s, which %s", std::string(kind), port.name(), TypeText(port),
                        is_negative ? "has a negative size" : "is too large"),
                 {port.sizes().data(), static_cast<size_t>(port.sizes_size())});
}

std::vector<std::vector<int64_t>> TypicalShapes(const format::Manifest& manifest,
                                                const format::Variant& variant) {
  RunSizes sizes(manifest);
  sizes.Start(variant).IgnoreError();  // Its symbols are then given one by one.
  for (int index = 0; index < manifest.symbols_size(); ++index)
    sizes.Define(index, manifest.symbols(index).typical()).IgnoreError();
  std::vector<std::vector<int64_t>> shapes;
  for (const format::Port& port : variant.inputs()) sizes.GetShape(port, shapes.emplace_back());
  return shapes;
}

void DescribeAt(const RunSizes& sizes, format::Manifest& manifest) {
  std::vector<BlockPlace> places(manifest.blocks_size());
  manifest.set_arena_bytes(sizes.PlanBlocks(places));
  for (auto* ports : {manifest.mutable_inputs(), manifest.mutable_outputs()}) {
    for (format::Port& port : *ports) {
      const std::optional<uint64_t> bytes = sizes.BytesOf(port);
      const TensorSpec spec = sizes.SpecOf(port);
      std::ranges::copy(spec.shape, port.mutable_shape()->begin());
      if (!bytes) continue;
      port.set_bytes(*bytes);
      port.clear_sizes();
      port.clear_dimension_names();
      port.clear_is_late();
    }
  }
  for (format::Kernel& kernel : *manifest.mutable_kernels()) {
    if (!kernel.has_open()) continue;
    std::optional<uint64_t> items = 0;
    for (const format::OpenKernel::Phase& phase : kernel.open().phases()) {
      const std::optional<uint64_t> more = sizes.Count(phase.work_items());
      items = items && more ? std::optional(*items + *more) : std::nullopt;
    }
    if (items) kernel.set_work_items(*items);
    if (const std::optional<int64_t> flops = sizes.Value(kernel.open().flops()))
      kernel.set_flops(*flops);
  }
  auto describe = [&](format::Buffer& buffer) {
    if (buffer.has_open_bytes())
      buffer.set_bytes(sizes.Count(buffer.open_bytes()).value_or(buffer.bytes()));
  };
  for (format::Step& step : *manifest.mutable_steps()) {
    if (step.has_launch())
      std::ranges::for_each(*step.mutable_launch()->mutable_buffers(), describe);
    if (!step.has_copy()) continue;
    describe(*step.mutable_copy()->mutable_source());
    describe(*step.mutable_copy()->mutable_destination());
  }
}

}  // namespace modelc
