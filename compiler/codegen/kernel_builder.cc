#include "compiler/codegen/kernel_builder.h"

#include <cstring>

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

namespace modelc {
namespace {

namespace ir = mlir::LLVM;
namespace scf = mlir::scf;
using Guard = mlir::OpBuilder::InsertionGuard;

constexpr unsigned kCacheLineBytes = 64;

// Bools take a byte in memory, where anything but zero is true.
DType InMemory(DType dtype) { return dtype == DType::kBool ? DType::kU8 : dtype; }
Val FromMemory(Val loaded, DType dtype) {
  return dtype == DType::kBool ? NotEqual(loaded, 0) : loaded;
}

}  // namespace

void KernelBuilder::LoadDialects(mlir::MLIRContext* context) {
  context->loadDialect<ir::LLVMDialect, scf::SCFDialect>();
}

KernelBuilder::KernelBuilder(mlir::Location location, llvm::StringRef name,
                             llvm::ArrayRef<Parameter> parameters)
    : location_(location), module_(mlir::ModuleOp::create(location)), ops_(module_->getRegion()) {
  const auto types = llvm::map_to_vector(parameters, [&](Parameter parameter) -> mlir::Type {
    if (parameter == Parameter::kInteger) return ops_.getI64Type();
    return ir::LLVMPointerType::get(context());
  });
  auto function = ir::LLVMFuncOp::create(
      ops_, location_, name, ir::LLVMFunctionType::get(ir::LLVMVoidType::get(context()), types));
  entry_ = function.addEntryBlock(ops_);
  ops_.setInsertionPointToEnd(entry_);
}

mlir::OwningOpRef<mlir::ModuleOp> KernelBuilder::Finish() {
  ir::ReturnOp::create(ops_, location_, mlir::ValueRange());
  return std::move(module_);
}

Val KernelBuilder::Integer(int64_t value, DType dtype) {
  const mlir::Type type = RegisterType(context(), dtype, 1);
  const llvm::APInt bits = llvm::APInt(64, value).trunc(type.getIntOrFloatBitWidth());
  return {this, ir::ConstantOp::create(ops_, location_, type, bits), dtype};
}

void KernelBuilder::BindSymbol(Size symbol, Val value) {
  factors_[symbol.terms()[0].factors[0]] = value;
}

Val KernelBuilder::Emit(Size size, DType dtype) {
  if (size.is_fixed()) return Integer(size.fixed(), dtype);
  if (!sizes_.contains(size.encoded())) {
    const Hoist hoist(*this, entry_);
    Val sum = Integer(0);
    for (const SizeTerm& term : size.terms()) {
      Val product = Integer(term.coefficient);
      for (const SizeFactor* factor : term.factors) product = product * Emit(*factor);
      sum = sum + product;
    }
    sizes_[size.encoded()] = sum;
  }
  return Cast(sizes_[size.encoded()], dtype);
}

Val KernelBuilder::Emit(const SizeFactor& factor) {
  using Kind = SizeFactor::Kind;
  if (auto found = factors_.find(&factor); found != factors_.end()) return found->second;
  if (factor.kind == Kind::kSymbol)
    throw SizeError("a kernel needs the size " + factor.symbol.name + " to be fixed");
  const Val lhs = Emit(factor.lhs), rhs = Emit(factor.rhs);
  Val value;
  if (factor.kind != Kind::kQuotient) {
    value = factor.kind == Kind::kMinimum ? Min(lhs, rhs) : Max(lhs, rhs);
  } else {
    // Flipping the bits of a negative dividend, and then of the quotient, makes it round down.
    const Val flip = factor.lhs.least() >= 0 ? Integer(0) : lhs >> 63;
    const Val quotient = Bitcast(lhs ^ flip, DType::kU64) / Bitcast(Max(rhs, 1), DType::kU64);
    value = Bitcast(quotient, DType::kI64) ^ flip;
  }
  return factors_[&factor] = value;
}

Val KernelBuilder::Float(double value, DType dtype) {
  const mlir::Type type = RegisterType(context(), dtype, 1);
  return {this, ir::ConstantOp::create(ops_, location_, type, ops_.getFloatAttr(type, value)),
          dtype};
}

Val KernelBuilder::Constant(const HostTensor& scalar) {
  int64_t bits = 0;
  std::memcpy(&bits, scalar.data(), SizeOf(scalar.dtype()));
  auto type = mlir::dyn_cast<mlir::FloatType>(RegisterType(context(), scalar.dtype(), 1));
  if (!type) return Integer(bits, scalar.dtype());
  const llvm::APFloat value(type.getFloatSemantics(), llvm::APInt(type.getWidth(), bits));
  return {this, ir::ConstantOp::create(ops_, location_, type, value), scalar.dtype()};
}

Val KernelBuilder::Zero(DType dtype, int lanes) {
  return Splat(Constant(HostTensor::Zeros({dtype})), lanes);
}

Val KernelBuilder::LaneNumbers(int lanes, DType dtype) {
  auto type = mlir::cast<mlir::VectorType>(RegisterType(context(), dtype, lanes));
  llvm::SmallVector<llvm::APInt> numbers;
  for (int lane = 0; lane < lanes; ++lane)
    numbers.emplace_back(type.getElementTypeBitWidth(), lane);
  const mlir::Attribute value = mlir::DenseElementsAttr::get(type, numbers);
  return {this, ir::ConstantOp::create(ops_, location_, type, value), dtype};
}

Val KernelBuilder::Intrinsic(llvm::StringRef name, mlir::ValueRange operands, DType dtype,
                             int lanes) {
  auto call = ir::CallIntrinsicOp::create(ops_, location_, RegisterType(context(), dtype, lanes),
                                          ops_.getStringAttr(name), operands);
  return {this, call.getResult(0), dtype};
}

Pointer KernelBuilder::Advance(Pointer pointer, Val elements) {
  mlir::Type type = pointer.address.getType();
  if (elements.lanes() > 1) type = mlir::VectorType::get(elements.lanes(), type);
  return {
      ir::GEPOp::create(ops_, location_, type, RegisterType(context(), InMemory(pointer.dtype), 1),
                        pointer.address, mlir::ValueRange(elements.value)),
      pointer.dtype};
}

Pointer KernelBuilder::Choose(Val condition, Pointer yes, Pointer no) {
  return {ir::SelectOp::create(ops_, location_, condition.value, yes.address, no.address),
          yes.dtype};
}

Pointer KernelBuilder::LoadPointer(Pointer array, int64_t index, DType dtype) {
  const Pointer slot = Advance({array.address, DType::kU64}, Integer(index));
  return {ir::LoadOp::create(ops_, location_, slot.address.getType(), slot.address), dtype};
}

Val KernelBuilder::Load(Pointer pointer, int lanes) {
  const DType dtype = InMemory(pointer.dtype);
  // Knowing more, LLVM would round three lanes up to four, which may leave the buffer.
  const int64_t alignment = llvm::has_single_bit<unsigned>(lanes) ? pointer.alignment : 1;
  const mlir::Value loaded =
      ir::LoadOp::create(ops_, location_, RegisterType(context(), dtype, lanes), pointer.address,
                         std::max(alignment, SizeOf(dtype)));
  return FromMemory({this, loaded, dtype}, pointer.dtype);
}

void KernelBuilder::Store(Pointer pointer, Val value) {
  ir::StoreOp::create(ops_, location_, Cast(value, InMemory(value.dtype)).value, pointer.address,
                      std::max(pointer.alignment, SizeOf(pointer.dtype)));
}

Val KernelBuilder::LoadMasked(Pointer pointer, Val mask, Val rest) {
  Val vector = Cast(rest, InMemory(rest.dtype));
  vector.value =
      ir::MaskedLoadOp::create(ops_, location_, vector.value.getType(), pointer.address, mask.value,
                               vector.value, static_cast<uint32_t>(SizeOf(vector.dtype)));
  return FromMemory(vector, rest.dtype);
}

void KernelBuilder::StoreMasked(Pointer pointer, Val mask, Val vector) {
  ir::MaskedStoreOp::create(ops_, location_, Cast(vector, InMemory(vector.dtype)).value,
                            pointer.address, mask.value,
                            static_cast<uint32_t>(SizeOf(vector.dtype)));
}

Val KernelBuilder::Gather(Pointer base, Val offsets) {
  const Pointer addresses = Advance(base, offsets);
  if (offsets.lanes() == 1) return Load(addresses);
  const DType dtype = InMemory(base.dtype);
  const Val all = Splat(Integer(1, DType::kBool), offsets.lanes());
  const mlir::Value loaded =
      ir::masked_gather::create(ops_, location_, RegisterType(context(), dtype, offsets.lanes()),
                                addresses.address, all.value, mlir::ValueRange(), SizeOf(dtype));
  return FromMemory({this, loaded, dtype}, base.dtype);
}

void KernelBuilder::Scatter(Pointer base, Val offsets, Val values) {
  const Pointer addresses = Advance(base, offsets);
  const Val all = Splat(Integer(1, DType::kBool), offsets.lanes());
  const Val stored = Splat(Cast(values, InMemory(values.dtype)), offsets.lanes());
  ir::masked_scatter::create(ops_, location_, stored.value, addresses.address, all.value,
                             SizeOf(base.dtype));
}

void KernelBuilder::Prefetch(Pointer pointer) {
  ir::Prefetch::create(ops_, location_, pointer.address, /*rw=*/0, /*hint=*/2, /*cache=*/1);
}

void KernelBuilder::StoreStreaming(Pointer pointer, Val vector) {
  ir::StoreOp::create(ops_, location_, Cast(vector, InMemory(vector.dtype)).value, pointer.address,
                      pointer.alignment, /*isVolatile=*/false,
                      /*isNonTemporal=*/true);
}

void KernelBuilder::Fence() { ir::FenceOp::create(ops_, location_, ir::AtomicOrdering::seq_cst); }

Val KernelBuilder::AddressOf(Pointer pointer) {
  return {this, ir::PtrToIntOp::create(ops_, location_, ops_.getI64Type(), pointer.address),
          DType::kU64};
}

void KernelBuilder::StoreIfZero(Pointer word, Val value) {
  ir::AtomicCmpXchgOp::create(ops_, location_, word.address, value.Like(0).value, value.value,
                              ir::AtomicOrdering::monotonic, ir::AtomicOrdering::monotonic);
}

Pointer KernelBuilder::Scratch(DType dtype, int64_t count) {
  const Guard guard(ops_);
  ops_.setInsertionPointToStart(entry_);
  const Val bytes = Integer(count * SizeOf(dtype));
  return {ir::AllocaOp::create(ops_, location_, ir::LLVMPointerType::get(context()),
                               ops_.getI8Type(), bytes.value, kCacheLineBytes),
          dtype};
}

Pointer KernelBuilder::Global(DType dtype, int64_t count, mlir::Attribute contents) {
  mlir::OpBuilder globals = mlir::OpBuilder::atBlockEnd(module_->getBody());
  auto type = ir::LLVMArrayType::get(RegisterType(context(), InMemory(dtype), 1), count);
  // Zeros that are not marked constant take no room in the image.
  const bool is_constant = !mlir::isa<ir::ZeroAttr>(contents);
  auto global =
      ir::GlobalOp::create(globals, location_, type, is_constant, ir::Linkage::Internal,
                           "data_" + std::to_string(module_->getBody()->getOperations().size()),
                           contents, kCacheLineBytes);
  return {ir::AddressOfOp::create(ops_, location_, global), dtype};
}

Pointer KernelBuilder::Table(llvm::ArrayRef<double> values) {
  auto type = mlir::RankedTensorType::get(values.size(), ops_.getF64Type());
  return Global(DType::kF64, values.size(), mlir::DenseElementsAttr::get(type, values));
}

Pointer KernelBuilder::TableOf(const HostTensor& values) {
  auto type = mlir::RankedTensorType::get(values.count(),
                                          RegisterType(context(), InMemory(values.dtype()), 1));
  const llvm::ArrayRef<char> bytes(values.data(), values.bytes().size());
  return Global(values.dtype(), values.count(),
                mlir::DenseElementsAttr::getFromRawBuffer(type, bytes));
}

Pointer KernelBuilder::Zeros(DType dtype, int64_t count) {
  return Global(dtype, count, ir::ZeroAttr::get(context()));
}

Vals KernelBuilder::Wrap(mlir::ValueRange values, const Vals& like) {
  Vals wrapped;
  for (auto [value, model] : llvm::zip_equal(values, like))
    wrapped.push_back({this, value, model.dtype});
  return wrapped;
}

llvm::SmallVector<mlir::Value> KernelBuilder::Unwrap(const Vals& values, const Vals& like) {
  llvm::SmallVector<mlir::Value> unwrapped;
  for (auto [value, model] : llvm::zip_equal(values, like)) {
    unwrapped.push_back(Splat(value, model.lanes()).value);
  }
  return unwrapped;
}

Vals KernelBuilder::For(Val begin, Val end, const Vals& initial, Body body) {
  auto loop = scf::ForOp::create(ops_, location_, begin.value, end.value, begin.Like(1).value,
                                 Unwrap(initial, initial), [](auto&&...) {});
  const Guard guard(ops_);
  ops_.setInsertionPointToEnd(loop.getBody());
  const Vals next =
      body({this, loop.getInductionVar(), begin.dtype}, Wrap(loop.getRegionIterArgs(), initial));
  scf::YieldOp::create(ops_, location_, Unwrap(next, initial));
  return Wrap(loop.getResults(), initial);
}

Vals KernelBuilder::While(const Vals& initial, llvm::function_ref<Val(const Vals&)> test,
                          Step step) {
  const llvm::SmallVector<mlir::Value> operands = Unwrap(initial, initial);
  const mlir::TypeRange types = mlir::ValueRange(operands);
  const llvm::SmallVector<mlir::Location> locations(types.size(), location_);
  auto loop = scf::WhileOp::create(ops_, location_, types, operands);
  const Guard guard(ops_);
  mlir::Block* before = ops_.createBlock(&loop.getBefore(), {}, types, locations);
  const Val proceed = test(Wrap(before->getArguments(), initial));
  scf::ConditionOp::create(ops_, location_, proceed.value, before->getArguments());
  mlir::Block* after = ops_.createBlock(&loop.getAfter(), {}, types, locations);
  const Vals next = step(Wrap(after->getArguments(), initial));
  scf::YieldOp::create(ops_, location_, Unwrap(next, initial));
  return Wrap(loop.getResults(), initial);
}

Vals KernelBuilder::If(Val condition, llvm::function_ref<Vals()> then,
                       llvm::function_ref<Vals()> otherwise) {
  // The result types are known only once a branch is built, so the regions move to a second op.
  auto draft = scf::IfOp::create(ops_, location_, mlir::TypeRange(), condition.value,
                                 /*addThenBlock=*/true, /*addElseBlock=*/true);
  Vals like;
  {
    const Guard guard(ops_);
    ops_.setInsertionPointToEnd(draft.elseBlock());
    like = otherwise();
    scf::YieldOp::create(ops_, location_, Unwrap(like, like));
    ops_.setInsertionPointToEnd(draft.thenBlock());
    scf::YieldOp::create(ops_, location_, Unwrap(then(), like));
  }
  auto branch = scf::IfOp::create(ops_, location_, draft.elseYield().getOperandTypes(),
                                  condition.value, /*addThenBlock=*/false, /*addElseBlock=*/false);
  branch.getThenRegion().takeBody(draft.getThenRegion());
  branch.getElseRegion().takeBody(draft.getElseRegion());
  draft.erase();
  return Wrap(branch.getResults(), like);
}

void KernelBuilder::When(Val condition, llvm::function_ref<void()> then,
                         llvm::function_ref<void()> otherwise) {
  auto run = [](llvm::function_ref<void()> branch) {
    if (branch) branch();
    return Vals();
  };
  If(condition, [&] { return run(then); }, [&] { return run(otherwise); });
}

KernelBuilder::Hoist::Hoist(KernelBuilder& builder, mlir::Block* block) : guard_(builder.ops()) {
  if (block == builder.block()) return;
  builder.ops().setInsertionPoint(block->findAncestorOpInBlock(*builder.block()->getParentOp()));
}

}  // namespace modelc
