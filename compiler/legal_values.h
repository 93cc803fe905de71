// The integers that one choice of a schedule may take.

#ifndef MODELC_COMPILER_LEGAL_VALUES_H_
#define MODELC_COMPILER_LEGAL_VALUES_H_

#include <cstdint>
#include <string>

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/SmallVector.h"

namespace modelc {

// A set that is never empty. A range takes no memory, however long it is.
class LegalValues {
 public:
  // `least`, and every `step` after it up to `most`.
  static LegalValues Range(int64_t least, int64_t most, int64_t step = 1);
  static LegalValues OneOf(llvm::ArrayRef<int64_t> values);
  // `least`, and its doublings up to `most`.
  static LegalValues Doublings(int64_t least, int64_t most);
  // Those of `number`, up to `most`.
  static LegalValues Divisors(int64_t number, int64_t most = INT64_MAX);

  int64_t size() const { return size_; }
  // In ascending order.
  int64_t operator[](int64_t index) const {
    return listed_.empty() ? least_ + index * step_ : listed_[index];
  }

  // The largest that is not above `value`, or the least if all are.
  int64_t RoundDown(int64_t value) const;
  bool Contains(int64_t value) const { return RoundDown(value) == value; }

  // As in "1, 2 or 4", or "from 8 to 64 in steps of 8".
  std::string ToString() const;

 private:
  LegalValues() = default;

  int64_t size_ = 0;
  llvm::SmallVector<int64_t> listed_;  // Empty for a range.
  int64_t least_ = 0;
  int64_t step_ = 1;
};

// As in "a, b or c".
std::string JoinAlternatives(llvm::ArrayRef<std::string> alternatives);

}  // namespace modelc

#endif  // MODELC_COMPILER_LEGAL_VALUES_H_
