#include "dialects/stablehlo/sdy.h"

#include "dialects/stablehlo/bytecode.h"
#include "dialects/stablehlo/syntax.h"

namespace modelc::stablehlo {
namespace {

using llvm::StringRef;
using mlir::AsmParser;
using mlir::Attribute;
using mlir::failure;
using mlir::ParseResult;
using mlir::success;
using Attributes = llvm::SmallVector<Attribute>;
using Delimiter = AsmParser::Delimiter;

Attribute Axis(mlir::Builder builder, StringRef name, int64_t size) {
  return builder.getDictionaryAttr(
      {{"name", builder.getStringAttr(name)}, {"size", builder.getI64IntegerAttr(size)}});
}

Attribute Mesh(mlir::Builder builder, Attribute axes, Attribute device_ids) {
  return builder.getDictionaryAttr({{"axes", axes}, {"device_ids", device_ids}});
}

Attribute Sharding(mlir::Builder builder, Attribute mesh, Attribute dims, bool is_unreduced) {
  return builder.getDictionaryAttr(
      {{"mesh", mesh}, {"dims", dims}, {"is_unreduced", builder.getBoolAttr(is_unreduced)}});
}

// An item may give nothing.
ParseResult ParseList(AsmParser& parser, Delimiter delimiter,
                      ParseResult (*parse)(AsmParser&, Attribute&), Attribute& list) {
  Attributes items;
  if (parser.parseCommaSeparatedList(delimiter,
                                     [&] { return parse(parser, items.emplace_back()); }))
    return failure();
  llvm::erase(items, nullptr);
  list = parser.getBuilder().getArrayAttr(items);
  return success();
}

// `"x"=2`
ParseResult ParseAxis(AsmParser& parser, Attribute& axis) {
  std::string name;
  int64_t size = 0;
  if (parser.parseString(&name) || parser.parseEqual() || parser.parseInteger(size))
    return failure();
  axis = Axis(parser.getBuilder(), name, size);
  return success();
}

// `<["x"=2], device_ids=[1, 0]>`
ParseResult ParseMesh(AsmParser& parser, Attribute& mesh) {
  Attribute axes, ids = parser.getBuilder().getArrayAttr({});
  if (parser.parseLess() || ParseList(parser, Delimiter::Square, ParseAxis, axes) ||
      (succeeded(parser.parseOptionalComma()) &&
       (parser.parseKeyword("device_ids") || parser.parseEqual() ||
        ParseFieldValue(parser, ids)))) {
    return failure();
  }
  mesh = Mesh(parser.getBuilder(), axes, ids);
  return parser.parseGreater();
}

// `"x"`, `"x":(1)2` or `?`
ParseResult ParseAxisName(AsmParser& parser, Attribute& axis) {
  if (succeeded(parser.parseOptionalQuestion())) return success();
  std::string name;
  if (parser.parseString(&name)) return failure();
  axis = parser.getBuilder().getStringAttr(name);
  if (parser.parseOptionalColon()) return success();
  axis = parser.getBuilder().getUnitAttr();
  return failure(SkipBracketed(parser) || SkipBracketed(parser));
}

// `{"x", "y"}`, perhaps with a priority such as `p1`.
ParseResult ParseDim(AsmParser& parser, Attribute& dim) {
  StringRef priority;
  if (ParseList(parser, Delimiter::Braces, ParseAxisName, dim)) return failure();
  std::ignore = parser.parseOptionalKeyword(&priority);
  return success();
}

// `<@mesh, [{"x"}, {}], replicated={"y"}>`
ParseResult ParseSharding(AsmParser& parser, Attribute& sharding) {
  Attribute mesh, dims;
  if (parser.parseLess() ||
      (parser.parseOptionalKeyword("mesh") ? parser.parseAttribute(mesh)
                                           : ParseMesh(parser, mesh)) ||
      parser.parseComma() || ParseList(parser, Delimiter::Square, ParseDim, dims)) {
    return failure();
  }
  bool is_unreduced = false;
  for (StringRef key; succeeded(parser.parseOptionalComma()); is_unreduced |= key == "unreduced") {
    StringRef reduction;
    if (parser.parseKeyword(&key) || parser.parseEqual()) return failure();
    std::ignore = parser.parseOptionalKeyword(&reduction);
    if (SkipBracketed(parser)) return failure();
  }
  sharding = Sharding(parser.getBuilder(), mesh, dims, is_unreduced);
  return parser.parseGreater();
}

}  // namespace

ParseResult ParseSdyAttribute(AsmParser& parser, StringRef kind, Attribute& value) {
  if (kind == "mesh") return ParseMesh(parser, value);
  if (kind == "sharding") return ParseSharding(parser, value);
  if (kind == "manual_axes") return ParseList(parser, Delimiter::Braces, ParseAxisName, value);
  if (kind.ends_with("_shardings"))
    return ParseList(parser, Delimiter::Square, ParseSharding, value);
  if (kind == "sharding_per_value")
    return failure(parser.parseLess() || ParseSdyAttribute(parser, "_shardings", value) ||
                   parser.parseGreater());
  value = parser.getBuilder().getUnitAttr();
  return success();
}

Attribute SdyBytecode::readAttribute(mlir::DialectBytecodeReader& reader) const {
  enum Code : uint8_t {
    kManualAxes,
    kAxis,
    kMesh,
    kAxisName = 4,
    kDim,
    kSharding,
    kShardings,
    kUnreducedSharding = 15,
    kUnreducedShardings
  };
  mlir::Builder builder(getContext());
  uint64_t code = 0;
  StringRef name;
  int64_t size = 0;
  Attribute other;
  Attributes items;
  llvm::SmallVector<int64_t> ids;
  if (failed(reader.readVarInt(code))) return nullptr;
  Attribute result = builder.getUnitAttr();
  switch (code) {
    case kManualAxes:
    case kDim:
    case kShardings:
    case kUnreducedShardings:
      if (failed(reader.readAttributes(items))) return nullptr;
      result = builder.getArrayAttr(items);
      break;
    case kAxis:
      if (failed(reader.readString(name)) || failed(reader.readSignedVarInt(size))) return nullptr;
      return Axis(builder, name, size);
    case kMesh:
      if (failed(reader.readAttributes(items)) || failed(reader.readSignedVarInts(ids)))
        return nullptr;
      return Mesh(builder, builder.getArrayAttr(items), builder.getI64ArrayAttr(ids));
    case kAxisName:
      if (failed(reader.readString(name)) || failed(reader.readOptionalAttribute(other)))
        return nullptr;
      return other ? result : builder.getStringAttr(name);
    case kSharding:
    case kUnreducedSharding:
      if (failed(reader.readAttribute(other)) || failed(reader.readAttributes(items)))
        return nullptr;
      result = Sharding(builder, other, builder.getArrayAttr(items), code == kUnreducedSharding);
      break;
    default:
      break;
  }
  SkipRest(reader);
  return result;
}

}  // namespace modelc::stablehlo
