#include "backends/cuda/codegen/builder.h"

#include "dialects/graph/ops.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Target/LLVMIR/Dialect/NVVM/NVVMToLLVMIRTranslation.h"

namespace modelc::cuda {
namespace {

namespace ir = mlir::LLVM;
namespace nvvm = mlir::NVVM;

constexpr unsigned kGlobalSpace = 1, kSharedSpace = 3;
constexpr char kSharedName[] = "shared_memory";

mlir::ModuleOp ModuleOf(Builder& builder) {
  return builder.entry()->getParentOp()->getParentOfType<mlir::ModuleOp>();
}

mlir::Type StructureOf(mlir::Type member, int count) {
  return ir::LLVMStructType::getLiteral(member.getContext(),
                                        llvm::SmallVector<mlir::Type>(count, member));
}

// Its constraint in inline assembly.
const char* RegisterClass(Val value) {
  return value.dtype == DType::kF32 ? "f," : value.bits() == 64 ? "l," : "r,";
}

llvm::SmallVector<Builder::Parameter> ParametersFor(size_t pointers, size_t symbols) {
  llvm::SmallVector<Builder::Parameter> parameters(pointers, Builder::Parameter::kPointer);
  parameters.append(symbols, Builder::Parameter::kInteger);
  parameters.push_back(Builder::Parameter::kPointer);
  return parameters;
}

}  // namespace

void MoveGlobals(mlir::ModuleOp from, mlir::ModuleOp to) {
  for (ir::GlobalOp global : llvm::make_early_inc_range(from.getOps<ir::GlobalOp>())) {
    if (global.getSymName() != kSharedName) {
      const auto name = mlir::StringAttr::get(
          to.getContext(), "table_" + llvm::Twine(to.getBody()->getOperations().size()));
      from.walk([&](ir::AddressOfOp address) {
        if (address.getGlobalName() == global.getSymName()) address.setGlobalName(name);
      });
      global.setSymNameAttr(name);
    }
    if (to.lookupSymbol(global.getSymName())) {
      global.erase();
    } else {
      global->moveBefore(to.getBody(), to.getBody()->begin());
    }
  }
}

void Builder::LoadDialects(mlir::MLIRContext* context) {
  KernelBuilder::LoadDialects(context);
  mlir::registerNVVMDialectTranslation(*context);
  context->loadDialect<nvvm::NVVMDialect>();
}

Builder::Builder(mlir::MLIRContext* context, llvm::StringRef name, size_t pointers,
                 SizesRef symbols, int threads)
    : KernelBuilder(mlir::UnknownLoc::get(context), name, ParametersFor(pointers, symbols.size())),
      threads_(threads),
      end_of_symbols_(pointers + symbols.size()) {
  for (auto [number, symbol] : llvm::enumerate(symbols))
    BindSymbol(symbol, IntegerParameter(pointers + number));
  mlir::Operation* function = entry()->getParentOp();
  function->setAttr(nvvm::NVVMDialect::getKernelFuncAttrName(), ops().getUnitAttr());
  function->setAttr(nvvm::NVVMDialect::getMaxntidAttrName(),
                    ops().getDenseI32ArrayAttr({threads, 1, 1}));
}

void Builder::ExpectResidentBlocks(int blocks) {
  entry()->getParentOp()->setAttr(nvvm::NVVMDialect::getMinctasmAttrName(),
                                  ops().getI32IntegerAttr(blocks));
}

void Builder::Inline(Builder& other, const Vals& parameters, Val block) {
  for (auto [parameter, value] : llvm::zip_equal(other.entry()->getArguments(), parameters))
    parameter.replaceAllUsesWith(value.value);
  for (auto id : llvm::make_early_inc_range(other.entry()->getOps<nvvm::BlockIdXOp>())) {
    id.replaceAllUsesWith(block.value);
    id.erase();
  }
  MoveGlobals(ModuleOf(other), ModuleOf(*this));
  this->block()->getOperations().splice(ops().getInsertionPoint(), other.entry()->getOperations());

  // The part that needs the most registers decides.
  const llvm::StringRef name = nvvm::NVVMDialect::getMinctasmAttrName();
  const auto theirs = other.entry()->getParentOp()->getAttrOfType<mlir::IntegerAttr>(name);
  const auto ours = entry()->getParentOp()->getAttrOfType<mlir::IntegerAttr>(name);
  if (!theirs) return;
  const int64_t blocks = std::max<int64_t>(theirs.getInt() * other.threads_ / threads_, 1);
  ExpectResidentBlocks(ours ? std::min(ours.getInt(), blocks) : blocks);
}

std::optional<Val> Builder::Native(graph::Opcode opcode, const Vals& operands, DType dtype) {
  if (opcode != graph::Opcode::kConvert || operands[0].dtype != DType::kF32 ||
      dtype != DType::kBF16)
    return std::nullopt;
  const int lanes = operands[0].lanes();
  const mlir::Type bfloat = lanes == 1 ? mlir::Type(ops().getBF16Type())
                                       : mlir::VectorType::get(lanes, ops().getBF16Type());
  const mlir::Value rounded = ir::FPTruncOp::create(ops(), location(), bfloat, operands[0].value);
  return Val{
      this,
      ir::BitcastOp::create(ops(), location(), RegisterType(context(), dtype, lanes), rounded),
      dtype};
}

Val Builder::ThreadId() {
  const auto range = ir::ConstantRangeAttr::get(context(), 32, 0, threads_);
  return {this, nvvm::ThreadIdXOp::create(ops(), location(), ops().getI32Type(), range),
          DType::kI32};
}

Val Builder::BlockId() {
  return {this, nvvm::BlockIdXOp::create(ops(), location(), ops().getI32Type()), DType::kI32};
}

void Builder::Barrier() {
  if (!crew_) {
    nvvm::Barrier0Op::create(ops(), location());
    return;
  }
  ir::CallIntrinsicOp::create(
      ops(), location(), ops().getStringAttr("llvm.nvvm.barrier.cta.sync.aligned.count"),
      mlir::ValueRange{crew_->barrier.value, Integer(crew_->threads, DType::kI32).value});
}

void Builder::WarpBarrier() {
  nvvm::SyncWarpOp::create(ops(), location(), Integer(-1, DType::kI32).value);
}

Val Builder::BarrierAny(Val condition) {
  return Intrinsic("llvm.nvvm.barrier.cta.red.or.aligned.all",
                   {Integer(0, DType::kI32).value, condition.value}, DType::kBool);
}

void Builder::AwaitEarlierLaunch() {
  Assembly("griddepcontrol.wait;");
  Assembly("griddepcontrol.launch_dependents;");
}

Val Builder::ExchangeWith(Val value, int lane_bits) { return Exchange(value, true, lane_bits); }
Val Builder::FromLowerLane(Val value, int distance) { return Exchange(value, false, distance); }

Val Builder::FromFirstLane(Val word) {
  return Intrinsic(
      "llvm.nvvm.shfl.sync.idx.i32",
      {word.Like(-1).value, word.value, word.Like(0).value, word.Like(kWarpSize - 1).value},
      word.dtype);
}

void Builder::RaiseRegisterLimit(int registers) {
  Assembly("setmaxnreg.inc.sync.aligned.u32 " + std::to_string(registers) + ";");
}

void Builder::LowerRegisterLimit(int registers) {
  Assembly("setmaxnreg.dec.sync.aligned.u32 " + std::to_string(registers) + ";");
}

mlir::Value Builder::InsertParameter(size_t position, mlir::Type type,
                                     mlir::DictionaryAttr attributes) {
  auto function = mlir::cast<ir::LLVMFuncOp>(entry()->getParentOp());
  llvm::SmallVector<mlir::DictionaryAttr> all;
  function.getAllArgAttrs(all);
  all.insert(all.begin() + position, attributes);
  const mlir::Value parameter = entry()->insertArgument(position, type, location());
  function.setFunctionType(ir::LLVMFunctionType::get(ir::LLVMVoidType::get(context()),
                                                     llvm::to_vector(entry()->getArgumentTypes())));
  function.setAllArgAttrs(all);
  return parameter;
}

// As a grid constant, it has an address of its own. Otherwise each thread would get a copy.
Val Builder::AddTensorMapParameter() {
  constexpr int64_t kBytes = 128, kMapAlignment = 64;
  const mlir::DictionaryAttr attributes = ops().getDictionaryAttr(
      {{ir::LLVMDialect::getByValAttrName(),
        mlir::TypeAttr::get(ir::LLVMArrayType::get(ops().getI8Type(), kBytes))},
       {ir::LLVMDialect::getAlignAttrName(), ops().getI64IntegerAttr(kMapAlignment)},
       {nvvm::NVVMDialect::getGridConstantAttrName(), ops().getUnitAttr()}});
  const mlir::Value map =
      InsertParameter(entry()->getNumArguments(), ir::LLVMPointerType::get(context()), attributes);
  const Hoist hoist(*this, entry());
  return AddressOf({map, DType::kU8});
}

void Builder::AddUnusedSizes(size_t count) {
  for (size_t added = 0; added < count; ++added)
    InsertParameter(end_of_symbols_, ops().getI64Type(), ops().getDictionaryAttr({}));
}

// The instruction moves one word.
Val Builder::Exchange(Val value, bool by_bits, int distance) {
  auto exchange = [&](Val part) { return Exchange(part, by_bits, distance); };
  if (value.lanes() > 1) {
    return FromLanes(llvm::map_to_vector(
        llvm::seq(value.lanes()), [&](int lane) { return exchange(LanesOf(value, lane, 1)); }));
  }
  if (value.dtype == DType::kBool) return NotEqual(exchange(Cast(value, DType::kU32)), 0);
  const DType bits = UnsignedLike(value.dtype);
  if (value.bits() == 64) {
    const Val whole = Bitcast(value, bits);
    auto half = [&](int shift) {
      return Cast(exchange(Cast(whole >> shift, DType::kU32)), bits) << shift;
    };
    const Val low = half(0);
    return Bitcast(low | half(32), value.dtype);
  }
  auto word = [&](int64_t number) { return Integer(number, DType::kI32).value; };
  const auto kind =
      nvvm::ShflKindAttr::get(context(), by_bits ? nvvm::ShflKind::bfly : nvvm::ShflKind::up);
  const mlir::Value sent = Cast(Bitcast(value, bits), DType::kU32).value;
  const mlir::Value got =
      nvvm::ShflOp::create(ops(), location(), ops().getI32Type(), word(-1), sent, word(distance),
                           word(by_bits ? kWarpSize - 1 : 0), kind, nullptr);
  return Bitcast(Cast({this, got, DType::kU32}, bits), value.dtype);
}

Pointer Builder::Shared(DType dtype, int64_t byte) {
  const Hoist hoist(*this, entry());
  if (!ModuleOf(*this).lookupSymbol(kSharedName)) {
    mlir::OpBuilder globals(entry()->getParentOp());
    ir::GlobalOp::create(globals, location(), ir::LLVMArrayType::get(ops().getI8Type(), 0),
                         /*isConstant=*/false, ir::Linkage::External, kSharedName,
                         mlir::Attribute(), kSharedAlignment, kSharedSpace);
  }
  const mlir::Value start = ir::AddressOfOp::create(
      ops(), location(), ir::LLVMPointerType::get(context(), kSharedSpace), kSharedName);
  return {Advance({start, DType::kU8}, Integer(byte, DType::kI32)).address, dtype, kAlignment};
}

Pointer Builder::Generic(Pointer shared) {
  shared.address = ir::AddrSpaceCastOp::create(ops(), location(),
                                               ir::LLVMPointerType::get(context()), shared.address);
  return shared;
}

void Builder::CopyAsync(Pointer shared, Pointer global, int bytes, Val reads) {
  const mlir::Value source = ir::AddrSpaceCastOp::create(
      ops(), location(), ir::LLVMPointerType::get(context(), kGlobalSpace), global.address);
  // Only whole 16 bytes can bypass the first-level cache.
  const auto caching =
      bytes == kAlignment ? nvvm::LoadCacheModifierKind::CG : nvvm::LoadCacheModifierKind::CA;
  nvvm::CpAsyncOp::create(ops(), location(), shared.address, source, ops().getI32IntegerAttr(bytes),
                          nvvm::LoadCacheModifierKindAttr::get(context(), caching),
                          Select(reads, Integer(bytes, DType::kI32), 0).value);
}

void Builder::CommitCopies() { nvvm::CpAsyncCommitGroupOp::create(ops(), location()); }
void Builder::WaitForCopies(int pending) {
  nvvm::CpAsyncWaitGroupOp::create(ops(), location(), ops().getI32IntegerAttr(pending));
}

Vals Builder::Members(mlir::Value structure, DType dtype, int64_t count) {
  return llvm::map_to_vector<2>(llvm::seq(count), [&](int64_t member) {
    return Val{this, ir::ExtractValueOp::create(ops(), location(), structure, member), dtype};
  });
}

Vals Builder::LoadMatrices(Pointer row, bool transposed) {
  return Members(nvvm::LdMatrixOp::create(
                     ops(), location(), StructureOf(ops().getI32Type(), 4), row.address,
                     ops().getI32IntegerAttr(4),
                     nvvm::MMALayoutAttr::get(
                         context(), transposed ? nvvm::MMALayout::col : nvvm::MMALayout::row),
                     nvvm::LdStMatrixShapeAttr::get(context(), 8, 8),
                     nvvm::LdStMatrixEltTypeAttr::get(context(), nvvm::LdStMatrixEltType::B16)),
                 DType::kI32);
}

Val Builder::Pair(Val halves) {
  return {this, ir::BitcastOp::create(ops(), location(), ops().getI32Type(), halves.value),
          DType::kI32};
}

Val Builder::Unspecified(DType dtype) {
  return {this, ir::UndefOp::create(ops(), location(), RegisterType(context(), dtype, 1)), dtype};
}

Val Builder::RoundToTf32(Val single) {
  const auto nearest = nvvm::FPRoundingModeAttr::get(context(), nvvm::FPRoundingMode::RNA);
  return {this,
          nvvm::ConvertFloatToTF32Op::create(ops(), location(), ops().getI32Type(), single.value,
                                             nearest),
          DType::kI32};
}

Val Builder::FastExp2(Val single) {
  return Intrinsic("llvm.nvvm.ex2.approx.ftz", single.value, DType::kF32);
}

Vals Builder::Mma(DType dtype, llvm::ArrayRef<Val> a, llvm::ArrayRef<Val> b,
                  llvm::ArrayRef<Val> sums) {
  auto operands = [&](llvm::ArrayRef<Val> words) {
    return llvm::map_to_vector(words, [&](Val word) -> mlir::Value {
      if (dtype != DType::kF16 || word.dtype == DType::kF32) return word.value;
      return ir::BitcastOp::create(ops(), location(), mlir::VectorType::get(2, ops().getF16Type()),
                                   word.value);
    });
  };
  const auto type = dtype == DType::kF16    ? nvvm::MMATypes::f16
                    : dtype == DType::kBF16 ? nvvm::MMATypes::bf16
                                            : nvvm::MMATypes::tf32;
  const auto rows = operands(a), columns = operands(b);
  return Members(nvvm::MmaOp::create(ops(), location(), StructureOf(ops().getF32Type(), 4), rows,
                                     columns, operands(sums), {16, 8, 32 / SizeOf(dtype)},
                                     std::nullopt, std::nullopt, std::array{type, type},
                                     std::array{nvvm::MMALayout::row, nvvm::MMALayout::col}),
                 DType::kF32);
}

Vals Builder::Assembly(const std::string& text, llvm::ArrayRef<Val> updated,
                       llvm::ArrayRef<Val> inputs) {
  std::string constraints;
  llvm::SmallVector<mlir::Value> operands;
  for (const Val value : updated) constraints += std::string("=") + RegisterClass(value);
  for (const Val value : inputs) {
    constraints += RegisterClass(value);
    operands.push_back(value.value);
  }
  for (auto [tied, value] : llvm::enumerate(updated)) {
    constraints += std::to_string(tied) + ",";
    operands.push_back(value.value);
  }
  llvm::SmallVector<mlir::Type, 1> results;
  if (!updated.empty()) results.push_back(StructureOf(updated[0].value.getType(), updated.size()));
  const mlir::Value result = InlineAssembly(text, results, constraints, operands);
  return updated.empty() ? Vals() : Members(result, updated[0].dtype, updated.size());
}

Val Builder::Test(const std::string& text, llvm::ArrayRef<Val> inputs) {
  std::string constraints = "=r,";
  for (const Val value : inputs) constraints += RegisterClass(value);
  const mlir::Value word = InlineAssembly(
      "{ .reg .pred holds; " + text + " selp.b32 $0, 1, 0, holds; }", ops().getI32Type(),
      constraints, llvm::map_to_vector(inputs, [](Val input) { return input.value; }));
  return NotEqual({this, word, DType::kI32}, 0);
}

mlir::Value Builder::InlineAssembly(const std::string& text, mlir::TypeRange results,
                                    const std::string& constraints, mlir::ValueRange operands) {
  return ir::InlineAsmOp::create(
             ops(), location(), results, operands, text, constraints + "~{memory}",
             /*has_side_effects=*/true, /*is_align_stack=*/false,
             ir::tailcallkind::TailCallKind::None, ir::AsmDialectAttr(), mlir::ArrayAttr())
      .getRes();
}

}  // namespace modelc::cuda
