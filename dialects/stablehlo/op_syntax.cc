// The pretty forms. Most ops follow one pattern, and the rest have a function each:
//
//   stablehlo.compare GT, %a, %b, FLOAT {attributes} : (types) -> types
//   stablehlo.transpose %a, dims = [1, 0] : ...

#include "dialects/stablehlo/sdy.h"
#include "dialects/stablehlo/syntax.h"
#include "llvm/ADT/StringSwitch.h"
#include "mlir/IR/BuiltinTypes.h"

namespace modelc::stablehlo {
namespace {

using llvm::StringRef;
using mlir::failure;
using mlir::ParseResult;
using mlir::success;
using Delimiter = mlir::AsmParser::Delimiter;
using Arguments = llvm::SmallVector<mlir::OpAsmParser::Argument>;

// The attribute that a key of the pretty form stands for.
struct Key {
  StringRef op, key, attribute;
};

constexpr Key kKeys[] = {
    {"broadcast", "sizes", "broadcast_sizes"},
    {"broadcast_in_dim", "dims", "broadcast_dimensions"},
    {"concatenate", "dim", "dimension"},
    {"convolution", "pad", "padding"},
    {"convolution", "stride", "window_strides"},
    {"convolution", "lhs_dilate", "lhs_dilation"},
    {"convolution", "rhs_dilate", "rhs_dilation"},
    {"convolution", "reverse", "window_reversal"},
    {"dot", "precision", "precision_config"},
    {"dot_general", "precision", "precision_config"},
    {"dynamic_broadcast_in_dim", "dims", "broadcast_dimensions"},
    {"dynamic_iota", "dim", "iota_dimension"},
    {"dynamic_slice", "sizes", "slice_sizes"},
    {"fft", "length", "fft_length"},
    {"fft", "type", "fft_type"},
    {"get_dimension_size", "dim", "dimension"},
    {"iota", "dim", "iota_dimension"},
    {"pad", "high", "edge_padding_high"},
    {"pad", "interior", "interior_padding"},
    {"pad", "low", "edge_padding_low"},
    {"reverse", "dims", "dimensions"},
    {"rng_bit_generator", "algorithm", "rng_algorithm"},
    {"transpose", "dims", "permutation"},
};

class OpParser {
 public:
  OpParser(mlir::OpAsmParser& parser, mlir::OperationState& state)
      : parser_(parser),
        builder_(parser.getBuilder()),
        state_(state),
        name_(state.name.stripDialect()) {}

  ParseResult Parse() {
    const auto form = llvm::StringSwitch<ParseResult (OpParser::*)()>(name_)
                          .Case("constant", &OpParser::Constant)
                          .Cases({"convolution", "dynamic_conv"}, &OpParser::Convolution)
                          .Case("custom_call", &OpParser::CustomCall)
                          .Case("composite", &OpParser::Composite)
                          .Case("get_tuple_element", &OpParser::TupleElement)
                          .Case("reduce", &OpParser::Reduce)
                          .Case("slice", &OpParser::Slice)
                          .Case("top_k", &OpParser::TopK)
                          .Case("while", &OpParser::While)
                          .Default(&OpParser::Plain);
    const bool is_sdy =
        state_.name.getDialectNamespace() == "sdy" && name_ != "constant" && name_ != "return";
    return is_sdy ? Sharding() : (this->*form)();
  }

 private:
  char Next() const { return *parser_.getCurrentLocation().getPointer(); }
  ParseResult Operand() { return parser_.parseOperand(operands_.emplace_back()); }
  ParseResult OperandsInParentheses() {
    return parser_.parseOperandList(operands_, Delimiter::Paren);
  }

  void Set(StringRef key, mlir::Attribute value) {
    const StringRef op = name_ == "dynamic_conv" ? "convolution" : name_;
    const auto* found =
        llvm::find_if(kKeys, [&](const Key& row) { return row.op == op && row.key == key; });
    state_.attributes.set(found == std::end(kKeys) ? key : found->attribute, value);
  }

  ParseResult Field(StringRef key) {
    mlir::Attribute value, right;
    if (ParseFieldValue(parser_, value)) return failure();
    if (key != "batching_dims" && key != "contracting_dims") {
      Set(key, value);
      return success();
    }
    // A dot's `[1] x [0]`.
    if (parser_.parseKeyword("x") || ParseFieldValue(parser_, right)) return failure();
    const StringRef stem =
        key == "batching_dims" ? "batching_dimensions" : "contracting_dimensions";
    Set(("lhs_" + stem).str(), value);
    Set(("rhs_" + stem).str(), right);
    return success();
  }

  ParseResult Item() {
    if (Next() == '%') return Operand();
    StringRef word;
    if (parser_.parseKeyword(&word)) return failure();
    if (succeeded(parser_.parseOptionalEqual())) return Field(word);
    Set(operands_.empty() ? "comparison_direction" : "compare_type", builder_.getStringAttr(word));
    return success();
  }

  // `(types) -> types`, `type -> types`, or a list in which the last type serves for any that are
  // left.
  ParseResult Types() {
    llvm::SmallVector<mlir::Type> types;
    const llvm::SMLoc start = parser_.getCurrentLocation();
    if (parser_.parseTypeList(types)) return failure();
    const size_t results = parser_.getNumResults();
    if (auto function = mlir::dyn_cast<mlir::FunctionType>(types[0])) {
      state_.addTypes(function.getResults());
      types.assign(function.getInputs().begin(), function.getInputs().end());
    } else if (Next() == '-') {
      if (parser_.parseArrowTypeList(state_.types)) return failure();
      types.resize(operands_.size(), mlir::Type(types.back()));
    } else {
      state_.addTypes(llvm::ArrayRef(types).take_back(results));
      if (auto tuple = mlir::dyn_cast<mlir::TupleType>(types[0]); tuple && name_ == "tuple") {
        types.assign(tuple.begin(), tuple.end());
      } else {
        if (name_ == "complex") types.back() = PartOf(types.back());
        types.resize(operands_.size(), mlir::Type(types.back()));
      }
    }
    return parser_.resolveOperands(operands_, types, start, state_.operands);
  }

  static mlir::Type PartOf(mlir::Type type) {
    auto tensor = mlir::dyn_cast<mlir::RankedTensorType>(type);
    auto complex = tensor ? mlir::dyn_cast<mlir::ComplexType>(tensor.getElementType()) : nullptr;
    return complex ? tensor.clone(complex.getElementType()) : type;
  }

  ParseResult AttributesAndTypes() {
    if (parser_.parseOptionalAttrDict(state_.attributes)) return failure();
    if (operands_.empty() && Next() != ':') return success();
    return failure(parser_.parseColon() || Types());
  }

  ParseResult Plain() {
    // An optimization_barrier has its attributes first, and `()` for no operands.
    if (parser_.parseOptionalAttrDict(state_.attributes)) return failure();
    if (Next() == '(') return OperandsInParentheses();
    const bool has_items = Next() == '%' || (parser_.getNumResults() > 0 && Next() != ':');
    return failure((has_items && parser_.parseCommaSeparatedList([&] { return Item(); })) ||
                   AttributesAndTypes());
  }

  ParseResult Constant() {
    mlir::ElementsAttr value;
    if (parser_.parseOptionalAttrDict(state_.attributes) || parser_.parseAttribute(value))
      return failure();
    Set("value", value);
    state_.addTypes(value.getType());
    return success();
  }

  ParseResult Convolution() {
    mlir::NamedAttrList window;
    if (OperandsInParentheses() || parser_.parseKeyword("dim_numbers") || parser_.parseEqual() ||
        ParseConvolutionDims(parser_, state_.attributes) || parser_.parseComma() ||
        parser_.parseKeyword("window") || parser_.parseEqual() ||
        ParseFields(parser_, Delimiter::Braces, window)) {
      return failure();
    }
    for (mlir::NamedAttribute field : window) Set(field.getName(), field.getValue());
    return AttributesAndTypes();
  }

  ParseResult CustomCall() {
    mlir::StringAttr target;
    return failure(parser_.parseSymbolName(target, "call_target_name", state_.attributes) ||
                   OperandsInParentheses() || AttributesAndTypes());
  }

  ParseResult Composite() {
    std::string name;
    if (parser_.parseString(&name)) return failure();
    Set("name", builder_.getStringAttr(name));
    return failure(parser_.parseOperandList(operands_) || AttributesAndTypes());
  }

  ParseResult TupleElement() {
    return failure(Operand() || parser_.parseLSquare() || Field("index") ||
                   parser_.parseRSquare() || AttributesAndTypes());
  }

  ParseResult TopK() {
    return failure(parser_.parseCommaSeparatedList(Delimiter::Paren, [&] { return Item(); }) ||
                   AttributesAndTypes());
  }

  // `%a [0:4, 1:9:2]`
  ParseResult Slice() {
    llvm::SmallVector<int64_t> starts, limits, strides;
    auto range = [&]() -> ParseResult {
      strides.push_back(1);
      return failure(
          parser_.parseInteger(starts.emplace_back()) || parser_.parseColon() ||
          parser_.parseInteger(limits.emplace_back()) ||
          (succeeded(parser_.parseOptionalColon()) && parser_.parseInteger(strides.back())));
    };
    if (Operand() || parser_.parseCommaSeparatedList(Delimiter::Square, range)) return failure();
    Set("start_indices", builder_.getDenseI64ArrayAttr(starts));
    Set("limit_indices", builder_.getDenseI64ArrayAttr(limits));
    Set("strides", builder_.getDenseI64ArrayAttr(strides));
    return AttributesAndTypes();
  }

  // `(%a init: %x), ... [applies OP] across dimensions = [0] : types [reducer(%s: T, %e: T) ...
  // {...}]`
  ParseResult Reduce() {
    llvm::SmallVector<mlir::OpAsmParser::UnresolvedOperand> inits;
    auto pair = [&]() -> ParseResult {
      return failure(parser_.parseLParen() || Operand() || parser_.parseKeyword("init") ||
                     parser_.parseColon() || parser_.parseOperand(inits.emplace_back()) ||
                     parser_.parseRParen());
    };
    StringRef applied;
    if (parser_.parseCommaSeparatedList(pair) ||
        (succeeded(parser_.parseOptionalKeyword("applies")) && parser_.parseKeyword(&applied))) {
      return failure();
    }
    operands_.append(inits);
    if (parser_.parseKeyword("across") || Item() || AttributesAndTypes()) return failure();
    if (!applied.empty()) return BuildReducer(applied);

    Arguments sums, elements;
    if (parser_.parseKeyword("reducer")) return failure();
    while (succeeded(parser_.parseOptionalLParen())) {
      if (parser_.parseArgument(sums.emplace_back(), /*allowType=*/true) || parser_.parseComma() ||
          parser_.parseArgument(elements.emplace_back(), /*allowType=*/true) ||
          parser_.parseRParen()) {
        return failure();
      }
    }
    sums.append(elements);
    return parser_.parseRegion(*state_.addRegion(), sums);
  }

  ParseResult BuildReducer(StringRef op) {
    const mlir::Type scalar = state_.operands.back().getType();
    const mlir::Location location = state_.location;
    mlir::OpBuilder builder(builder_.getContext());
    mlir::Block* block =
        builder.createBlock(state_.addRegion(), {}, {scalar, scalar}, {location, location});
    mlir::Operation* combined =
        builder.create(location, builder.getStringAttr(op), block->getArguments(), scalar);
    builder.create(location, builder.getStringAttr("stablehlo.return"), combined->getResults());
    return success();
  }

  // `(%state = %initial, ...) : types cond {...} do {...}`
  ParseResult While() {
    Arguments state;
    if (parser_.parseAssignmentList(state, operands_) ||
        (!state.empty() && (parser_.parseColon() || Types()))) {
      return failure();
    }
    for (auto [argument, value] : llvm::zip(state, state_.operands))
      argument.type = value.getType();
    return failure(parser_.parseOptionalAttrDictWithKeyword(state_.attributes) ||
                   parser_.parseKeyword("cond") ||
                   parser_.parseRegion(*state_.addRegion(), state) || parser_.parseKeyword("do") ||
                   parser_.parseRegion(*state_.addRegion(), state));
  }

  ParseResult SdyField(StringRef key) {
    mlir::Attribute value;
    if (ParseSdyAttribute(parser_, key, value)) return failure();
    Set(key, value);
    return success();
  }

  // `<...>`, `key=[...]`, or anything else that can come before an op's types.
  ParseResult SdyItem() {
    if (Next() == '<') return SdyField("sharding");
    StringRef key;
    const bool is_known = succeeded(
        parser_.parseOptionalKeyword(&key, {"in_shardings", "out_shardings", "manual_axes"}));
    if (!is_known) return SkipBracketed(parser_);
    return failure(parser_.parseEqual() || SdyField(key));
  }

  // Every op of sdy.
  ParseResult Sharding() {
    if (name_ == "mesh") {
      mlir::StringAttr symbol;
      return failure(parser_.parseSymbolName(symbol, "sym_name", state_.attributes) ||
                     parser_.parseEqual() || SdyField("mesh") ||
                     parser_.parseOptionalAttrDict(state_.attributes));
    }
    const bool has_region = name_.ends_with("_computation");
    while (Next() == '<' || Next() == '[' || Next() == '{') {
      if (SkipBracketed(parser_)) return failure();
    }
    if (has_region ? OperandsInParentheses() : Operand()) return failure();
    while (Next() != ':' && Next() != '(') {
      if (SdyItem()) return failure();
    }
    Arguments arguments;
    if (has_region &&
        (parser_.parseArgumentList(arguments, Delimiter::Paren, /*allowType=*/true) ||
         parser_.parseRegion(*state_.addRegion(), arguments, /*enableNameShadowing=*/true))) {
      return failure();
    }
    return AttributesAndTypes();
  }

  mlir::OpAsmParser& parser_;
  mlir::Builder& builder_;
  mlir::OperationState& state_;
  StringRef name_;
  llvm::SmallVector<mlir::OpAsmParser::UnresolvedOperand> operands_;
};

}  // namespace

ParseResult ParseOp(mlir::OpAsmParser& parser, mlir::OperationState& state) {
  return OpParser(parser, state).Parse();
}

}  // namespace modelc::stablehlo
