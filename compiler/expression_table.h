// Writes Sizes as the expressions and the symbols of a manifest.

#ifndef MODELC_COMPILER_EXPRESSION_TABLE_H_
#define MODELC_COMPILER_EXPRESSION_TABLE_H_

#include <string>
#include <unordered_map>
#include <vector>

#include "dialects/graph/size.h"
#include "llvm/ADT/DenseMap.h"
#include "runtime/artifact/format.h"

namespace modelc {

class ExpressionTable {
 public:
  explicit ExpressionTable(format::Manifest& manifest) : manifest_(manifest) {}

  // The position of its expression. Equal sizes have the same.
  uint32_t Add(Size size);
  // The position of a symbol that `node` gives its value.
  uint32_t Define(Size symbol, const std::string& node);

  // If so, the runtime would refuse the manifest.
  bool is_too_deep() const { return deepest_ > format::kDeepestExpression; }

 private:
  uint32_t Add(const SizeTerm& term);
  uint32_t Add(const SizeFactor& factor);
  // A single operand stands for itself.
  uint32_t Combine(format::Expression::Kind kind, llvm::ArrayRef<uint32_t> operands);
  uint32_t Append(format::Expression::Kind kind, int64_t number, llvm::ArrayRef<uint32_t> operands);

  format::Manifest& manifest_;
  std::unordered_map<int64_t, uint32_t> sizes_;  // By their encodings.
  llvm::DenseMap<const SizeFactor*, uint32_t> factors_;
  std::vector<int> depths_;
  int deepest_ = 0;
};

}  // namespace modelc

#endif  // MODELC_COMPILER_EXPRESSION_TABLE_H_
