#include "compiler/legal_values.h"

#include <algorithm>

#include "dialects/assertion.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringExtras.h"

namespace modelc {

LegalValues LegalValues::Range(int64_t least, int64_t most, int64_t step) {
  MODELC_ASSERT(step >= 1 && "a range ascends");
  LegalValues legal;
  legal.size_ = std::max<int64_t>(most - least, 0) / step + 1;
  legal.least_ = least;
  legal.step_ = step;
  return legal;
}

LegalValues LegalValues::OneOf(llvm::ArrayRef<int64_t> values) {
  MODELC_ASSERT(!values.empty() && "every choice has a legal value");
  LegalValues legal;
  legal.listed_.assign(values);
  llvm::sort(legal.listed_);
  legal.listed_.erase(llvm::unique(legal.listed_), legal.listed_.end());
  legal.size_ = std::ssize(legal.listed_);
  return legal;
}

LegalValues LegalValues::Doublings(int64_t least, int64_t most) {
  MODELC_ASSERT(least >= 1 && "only a positive number grows by doubling");
  llvm::SmallVector<int64_t> values = {least};
  while (values.back() <= most / 2) values.push_back(2 * values.back());
  return OneOf(values);
}

LegalValues LegalValues::Divisors(int64_t number, int64_t most) {
  llvm::SmallVector<int64_t> values = {1};
  for (int64_t divisor = 1; divisor <= std::min(number / divisor, most); ++divisor) {
    if (number % divisor != 0) continue;
    values.push_back(divisor);
    if (number / divisor <= most) values.push_back(number / divisor);
  }
  return OneOf(values);
}

int64_t LegalValues::RoundDown(int64_t value) const {
  if (value <= (*this)[0]) return (*this)[0];
  if (!listed_.empty()) return *std::prev(llvm::upper_bound(listed_, value));
  return (*this)[std::min((value - least_) / step_, size_ - 1)];
}

std::string LegalValues::ToString() const {
  if (listed_.empty() && size_ > 2) {
    return "from " + std::to_string(least_) + " to " + std::to_string((*this)[size_ - 1]) +
           (step_ == 1 ? "" : " in steps of " + std::to_string(step_));
  }
  llvm::SmallVector<std::string> values;
  for (int64_t index = 0; index < size_; ++index) values.push_back(std::to_string((*this)[index]));
  return JoinAlternatives(values);
}

std::string JoinAlternatives(llvm::ArrayRef<std::string> alternatives) {
  if (alternatives.size() == 1) return alternatives.front();
  return llvm::join(alternatives.drop_back(), ", ") + " or " + alternatives.back();
}

}  // namespace modelc
