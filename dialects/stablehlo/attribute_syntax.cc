#include <cstring>

#include "dialects/stablehlo/syntax.h"
#include "llvm/ADT/StringExtras.h"

namespace modelc::stablehlo {
namespace {

using llvm::StringRef;
using mlir::failure;
using mlir::ParseResult;
using mlir::success;
using Delimiter = mlir::AsmParser::Delimiter;

// The letters of one operand's two dimensions that are not spatial, and the attributes they set.
struct ConvolutionPart {
  StringRef letters[2], names[2], spatial;
};

ParseResult ParsePart(mlir::AsmParser& parser, const ConvolutionPart& part,
                      mlir::NamedAttrList& fields) {
  const llvm::SMLoc start = parser.getCurrentLocation();
  mlir::Attribute list;
  if (ParseFieldValue(parser, list)) return failure();
  auto entries = mlir::dyn_cast<mlir::ArrayAttr>(list);
  if (!entries || entries.size() < 2)
    return parser.emitError(start, "expected a list of dimensions");
  mlir::Builder& builder = parser.getBuilder();
  auto position_of = [&](mlir::Attribute entry) -> int64_t {
    return llvm::find(entries, entry) - entries.begin();
  };
  for (auto [letter, name] : llvm::zip(part.letters, part.names)) {
    fields.set(name, builder.getI64IntegerAttr(position_of(builder.getStringAttr(letter))));
  }
  llvm::SmallVector<int64_t> spatial;
  while (spatial.size() + 2 < entries.size())
    spatial.push_back(position_of(builder.getI64IntegerAttr(spatial.size())));
  fields.set(part.spatial, builder.getDenseI64ArrayAttr(spatial));
  return success();
}

// `(1)2`, a part of a mesh's axis.
ParseResult ParseSubAxis(mlir::AsmParser& parser, mlir::Attribute& value) {
  int64_t pre_size = 0, size = 0;
  if (parser.parseLParen() || parser.parseInteger(pre_size) || parser.parseRParen() ||
      parser.parseInteger(size)) {
    return failure();
  }
  mlir::Builder& builder = parser.getBuilder();
  value = builder.getDictionaryAttr({{"pre_size", builder.getI64IntegerAttr(pre_size)},
                                     {"size", builder.getI64IntegerAttr(size)}});
  return success();
}

// The attributes that are written as `kind<key = value, ...>`.
constexpr StringRef kStructures[] = {
    "axis_ref",        "channel_handle", "dot",       "dot_algorithm",
    "gather",          "mesh",           "mesh_axis", "replica_group_mesh_axes",
    "result_accuracy", "scatter"};

}  // namespace

ParseResult ParseFieldValue(mlir::AsmParser& parser, mlir::Attribute& value) {
  mlir::Builder& builder = parser.getBuilder();
  const char next = *parser.getCurrentLocation().getPointer();
  if (next == '[') {
    llvm::SmallVector<mlir::Attribute> items;
    const ParseResult parsed = parser.parseCommaSeparatedList(
        Delimiter::Square, [&] { return ParseFieldValue(parser, items.emplace_back()); });
    if (succeeded(parsed)) value = builder.getArrayAttr(items);
    return parsed;
  }
  if (next == '<') {
    mlir::NamedAttrList fields;
    if (ParseFields(parser, Delimiter::LessGreater, fields)) return failure();
    value = fields.getDictionary(builder.getContext());
    return success();
  }
  if (next == '(') return ParseSubAxis(parser, value);
  if (next == '#' || next == '@' ||
      std::strncmp(parser.getCurrentLocation().getPointer(), "dense<", 6) == 0) {
    return parser.parseAttribute(value);
  }
  // The attribute parser would take the colon that follows a number for the start of its type.
  int64_t number = 0;
  if (const mlir::OptionalParseResult parsed = parser.parseOptionalInteger(number);
      parsed.has_value()) {
    value = builder.getI64IntegerAttr(next == 't' ? 1 : number);  // It reads `true` as -1.
    return *parsed;
  }
  if (llvm::isDigit(next)) return parser.parseAttribute(value, builder.getF64Type());
  mlir::Type type;
  if (const mlir::OptionalParseResult parsed = parser.parseOptionalType(type); parsed.has_value()) {
    if (succeeded(*parsed)) value = mlir::TypeAttr::get(type);
    return *parsed;
  }
  std::string word;
  if (parser.parseKeywordOrString(&word)) return failure();
  value = builder.getStringAttr(word);
  return success();
}

ParseResult ParseFields(mlir::AsmParser& parser, Delimiter delimiter, mlir::NamedAttrList& fields) {
  return parser.parseCommaSeparatedList(delimiter, [&]() -> ParseResult {
    StringRef key;
    mlir::Attribute value;
    if (parser.parseKeyword(&key) || parser.parseEqual() || ParseFieldValue(parser, value))
      return failure();
    fields.set(key, value);
    return success();
  });
}

ParseResult ParseConvolutionDims(mlir::AsmParser& parser, mlir::NamedAttrList& fields) {
  static constexpr ConvolutionPart kInput = {
      {"b", "f"}, {"input_batch_dimension", "input_feature_dimension"}, "input_spatial_dimensions"};
  static constexpr ConvolutionPart kKernel = {
      {"i", "o"},
      {"kernel_input_feature_dimension", "kernel_output_feature_dimension"},
      "kernel_spatial_dimensions"};
  static constexpr ConvolutionPart kOutput = {
      {"b", "f"},
      {"output_batch_dimension", "output_feature_dimension"},
      "output_spatial_dimensions"};
  if (succeeded(parser.parseOptionalKeyword("raw")))
    return ParseFields(parser, Delimiter::None, fields);
  return failure(ParsePart(parser, kInput, fields) || parser.parseKeyword("x") ||
                 ParsePart(parser, kKernel, fields) || parser.parseArrow() ||
                 ParsePart(parser, kOutput, fields));
}

ParseResult SkipBracketed(mlir::AsmParser& parser) {
  int depth = 0;
  do {
    std::string word;
    mlir::StringAttr symbol;
    llvm::APInt number;
    if (!parser.parseOptionalLess() || !parser.parseOptionalLSquare() ||
        !parser.parseOptionalLBrace() || !parser.parseOptionalLParen()) {
      ++depth;
    } else if (!parser.parseOptionalGreater() || !parser.parseOptionalRSquare() ||
               !parser.parseOptionalRBrace() || !parser.parseOptionalRParen()) {
      --depth;
    } else if (parser.parseOptionalComma() && parser.parseOptionalEqual() &&
               parser.parseOptionalColon() && parser.parseOptionalQuestion() &&
               parser.parseOptionalArrow() && parser.parseOptionalKeywordOrString(&word) &&
               parser.parseOptionalSymbolName(symbol) &&
               !parser.parseOptionalInteger(number).has_value()) {
      return parser.emitError(parser.getCurrentLocation(), "expected the rest of a sharding");
    }
  } while (depth > 0);
  return success();
}

// The parser finds the end of an attribute by itself, so one that means nothing here is left
// unread.
mlir::Attribute ParseAttribute(mlir::DialectAsmParser& parser) {
  mlir::Builder& builder = parser.getBuilder();
  StringRef kind, word;
  if (parser.parseKeyword(&kind)) return nullptr;
  if (succeeded(parser.parseOptionalKeyword(&word))) return builder.getStringAttr(word);
  mlir::NamedAttrList fields;
  if (kind == "conv") {
    if (parser.parseLess() || ParseConvolutionDims(parser, fields)) return nullptr;
  } else if (kind == "result_accuracy_mode") {
    return parser.parseLess() || parser.parseKeyword(&word) ? nullptr : builder.getStringAttr(word);
  } else if (llvm::is_contained(kStructures, kind)) {
    if (ParseFields(parser, Delimiter::LessGreater, fields)) return nullptr;
  } else {
    return builder.getUnitAttr();
  }
  return fields.getDictionary(builder.getContext());
}

}  // namespace modelc::stablehlo
