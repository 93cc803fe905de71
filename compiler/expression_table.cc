#include "compiler/expression_table.h"

#include <algorithm>

namespace modelc {

using format::Expression;

uint32_t ExpressionTable::Add(Size size) {
  if (const auto known = sizes_.find(size.encoded()); known != sizes_.end()) return known->second;
  uint32_t position = 0;
  if (size.is_fixed()) {
    position = Append(Expression::CONSTANT, size.fixed(), {});
  } else {
    llvm::SmallVector<uint32_t> terms;
    for (const SizeTerm& term : size.terms()) terms.push_back(Add(term));
    position = Combine(Expression::SUM, terms);
  }
  return sizes_[size.encoded()] = position;
}

uint32_t ExpressionTable::Define(Size symbol, const std::string& node) {
  const auto position = static_cast<int>(manifest_.expressions(Add(symbol)).number());
  manifest_.mutable_symbols(position)->set_node(node);
  return position;
}

uint32_t ExpressionTable::Add(const SizeTerm& term) {
  llvm::SmallVector<uint32_t> factors;
  if (term.coefficient != 1 || term.factors.empty()) factors.push_back(Add(Size(term.coefficient)));
  for (const SizeFactor* factor : term.factors) factors.push_back(Add(*factor));
  return Combine(Expression::PRODUCT, factors);
}

uint32_t ExpressionTable::Add(const SizeFactor& factor) {
  using Kind = SizeFactor::Kind;
  if (const auto known = factors_.find(&factor); known != factors_.end()) return known->second;
  uint32_t position = 0;
  if (factor.kind == Kind::kSymbol) {
    position = Append(Expression::SYMBOL, manifest_.symbols_size(), {});
    format::Symbol& symbol = *manifest_.add_symbols();
    symbol.set_name(Size(factor.symbol).ToString());
    symbol.set_least(factor.symbol.least);
    symbol.set_most(factor.symbol.most);
    symbol.set_typical(std::clamp(factor.symbol.typical, symbol.least(), symbol.most()));
    symbol.set_is_computed(factor.symbol.number != 0);
  } else {
    const uint32_t operands[] = {Add(factor.lhs), Add(factor.rhs)};
    position = Combine(factor.kind == Kind::kQuotient  ? Expression::QUOTIENT
                       : factor.kind == Kind::kMinimum ? Expression::MINIMUM
                                                       : Expression::MAXIMUM,
                       operands);
  }
  return factors_[&factor] = position;
}

uint32_t ExpressionTable::Combine(Expression::Kind kind, llvm::ArrayRef<uint32_t> operands) {
  return operands.size() == 1 ? operands[0] : Append(kind, 0, operands);
}

uint32_t ExpressionTable::Append(Expression::Kind kind, int64_t number,
                                 llvm::ArrayRef<uint32_t> operands) {
  Expression& expression = *manifest_.add_expressions();
  expression.set_kind(kind);
  expression.set_number(number);
  int depth = 1;
  for (const uint32_t operand : operands) {
    expression.add_operands(operand);
    depth = std::max(depth, depths_[operand] + 1);
  }
  depths_.push_back(depth);
  deepest_ = std::max(deepest_, depth);
  return manifest_.expressions_size() - 1;
}

}  // namespace modelc
