#include "dialects/stablehlo/dialects.h"

#include "dialects/stablehlo/bytecode.h"
#include "dialects/stablehlo/screening.h"
#include "dialects/stablehlo/sdy.h"
#include "dialects/stablehlo/syntax.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/SourceMgr.h"
#include "mlir/Parser/Parser.h"

namespace modelc::stablehlo {
namespace {

using llvm::StringRef;

class InputDialect : public mlir::Dialect {
 public:
  InputDialect(StringRef name, mlir::MLIRContext* context, mlir::TypeID id)
      : Dialect(name, context, id) {
    allowUnknownOperations();
    if (name == "vhlo") {
      addInterfaces<VhloBytecode>();
    } else if (name == "sdy") {
      addInterfaces<SdyBytecode>();
    } else if (name != "stablehlo") {
      addInterfaces<IgnoredBytecode>();
    }
  }

  mlir::Attribute parseAttribute(mlir::DialectAsmParser& parser, mlir::Type) const override {
    if (getNamespace() != "sdy") return ParseAttribute(parser);
    StringRef kind;
    mlir::Attribute value;
    return parser.parseKeyword(&kind) || ParseSdyAttribute(parser, kind, value) ? nullptr : value;
  }

  mlir::Type parseType(mlir::DialectAsmParser& parser) const override {
    return parser.parseKeyword("token") ? nullptr : mlir::NoneType::get(getContext());
  }

  std::optional<ParseOpHook> getParseOperationHook(StringRef) const override { return ParseOp; }
};

void LoadDialects(mlir::MLIRContext* context) {
  static constexpr StringRef kNames[] = {"stablehlo", "chlo", "sdy", "vhlo"};
  static const std::array<mlir::SelfOwningTypeID, std::size(kNames)> kIds;
  for (auto [name, id] : llvm::zip(kNames, kIds)) {
    context->getOrLoadDialect(name, id,
                              [&] { return std::make_unique<InputDialect>(name, context, id); });
  }
  context->allowUnregisteredDialects();  // For annotations, such as those of mhlo.
}

// In hexadecimal constants, newer versions of MLIR write a byte for each bool where this one wants
// a bit. Spaces keep the columns of what follows.
void PackHexBools(std::string& text) {
  constexpr StringRef kOpening = "dense<\"0x";
  for (size_t at = text.find(kOpening); at != std::string::npos; at = text.find(kOpening, at)) {
    at += kOpening.size();
    const auto [digits, rest] = StringRef(text).substr(at).split('"');
    StringRef shape = rest.substr(0, rest.find('>', 1));
    if (!shape.consume_front("> : tensor<") || !shape.consume_back("xi1")) continue;
    size_t count = 1;
    for (StringRef size : llvm::split(shape, 'x'))
      count *= std::strtoull(size.str().c_str(), nullptr, 10);
    if (digits.size() != 2 * count || count < 2) continue;
    std::string bits(llvm::divideCeil(count, 8), 0);
    for (size_t i = 0; i < count; ++i) bits[i / 8] |= (digits.substr(2 * i, 2) != "00") << (i % 8);
    std::string packed = llvm::toHex(bits) + '"';
    packed.resize(digits.size() + 1, ' ');
    llvm::copy(packed, text.begin() + at);
  }
}

// Whether the attribute only gathers fields, which other forms of the op keep apart.
bool IsGroup(StringRef name) {
  return name.ends_with("dimension_numbers") || name == "algorithm" || name == "channel_handle" ||
         name == "result_accuracy";
}

}  // namespace

bool IsProgram(std::string_view bytes) {
  constexpr size_t kSampleBytes = 64;
  if (bytes.starts_with(kBytecodeMagic)) return true;
  auto is_binary = [](unsigned char byte) { return byte < ' ' && !llvm::isSpace(byte); };
  return llvm::none_of(bytes.substr(0, kSampleBytes), is_binary) &&
         (StringRef(bytes).contains("func.func") || StringRef(bytes).contains("module"));
}

mlir::OwningOpRef<mlir::ModuleOp> Parse(std::string_view bytes, mlir::MLIRContext* context) {
  LoadDialects(context);
  std::string text;
  const bool is_bytecode = bytes.starts_with(kBytecodeMagic);
  if (!is_bytecode) {
    text = bytes;
    PackHexBools(text);
    bytes = text;
  } else {
    RegisterBytecodeOps(context);
  }
  if (const auto complaint = is_bytecode ? ScreenBytecode(bytes) : ScreenText(bytes)) {
    mlir::emitError(mlir::UnknownLoc::get(context), *complaint);
    return nullptr;
  }
  llvm::SourceMgr source;
  source.AddNewSourceBuffer(
      llvm::MemoryBuffer::getMemBuffer(bytes, "-", /*RequiresNullTerminator=*/false), {});
  const mlir::ParserConfig config(context, /*verifyAfterParse=*/false);
  GuardBuiltins(config.getBytecodeReaderConfig());
  auto module = mlir::parseSourceFile<mlir::ModuleOp>(source, config);
  // The ops within are read as generic ones, but callers rely on the module's own form.
  if (!module || (*module)->getNumRegions() == 1) return module;
  module->emitError("the module must have one region");
  return nullptr;
}

StringRef CanonicalName(mlir::Operation* op) {
  const StringRef whole = op->getName().getStringRef();
  const auto [dialect, name] = whole.split('.');
  if (dialect == "stablehlo" || dialect == "func") return name;
  // Only an op that has no attributes at all can be read without knowing its version.
  const bool is_known =
      op->isRegistered() || (name.ends_with("_v1") && !op->getPropertiesAsAttribute());
  return dialect == "vhlo" && is_known ? name.rsplit('_').first : whole;
}

llvm::SmallVector<mlir::NamedAttribute> AttributesOf(mlir::Operation* op) {
  llvm::SmallVector<mlir::NamedAttribute> all;
  auto properties = mlir::dyn_cast_if_present<mlir::DictionaryAttr>(op->getPropertiesAsAttribute());
  for (mlir::DictionaryAttr attributes : {properties, op->getRawDictionaryAttrs()}) {
    if (!attributes) continue;
    for (mlir::NamedAttribute entry : attributes) {
      auto fields = mlir::dyn_cast<mlir::DictionaryAttr>(entry.getValue());
      auto type = mlir::dyn_cast<mlir::TypeAttr>(entry.getValue());
      if (fields && IsGroup(entry.getName())) {
        llvm::append_range(all, fields);
      } else if (!type || !mlir::isa<mlir::NoneType>(type.getValue())) {
        all.push_back(entry);
      }
    }
  }
  return all;
}

mlir::Attribute FindAttribute(mlir::Operation* op, StringRef name) {
  for (mlir::NamedAttribute entry : AttributesOf(op)) {
    if (entry.getName() == name) return entry.getValue();
  }
  return nullptr;
}

}  // namespace modelc::stablehlo
