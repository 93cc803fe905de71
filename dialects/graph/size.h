// The size of a dimension, which is either fixed or *open*.
//
// An open size is an expression of symbols, whose values only a run knows. It is kept as a
// polynomial in a normal form, so sizes that are equal by algebra are the same Size:
//
//   (batch·tokens·384) / (batch·32)  =  12·tokens
//   ((height + 1) / 2 + 1) / 2       =  (height + 3) / 4
//
// A Size is as small as an integer, and MLIR's types and attributes hold it as one. It does not
// convert to an integer, and has no `<`. Code must say which of three things it means:
//
//   size.fixed()          It cannot work with an open size. The model is then refused.
//   size.typical()        Any answer is right, as in a cost model, and this one is likely the best.
//   SurelyLess(a, b)      It holds in every run. If not, it may still hold in some.
//
// `a == b` also means "in every run", so the code for `a != b` must work when they happen to be
// equal. Above all, an open size may turn out to be 0 or 1.

#ifndef MODELC_DIALECTS_GRAPH_SIZE_H_
#define MODELC_DIALECTS_GRAPH_SIZE_H_

#include <concepts>
#include <cstdint>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "dialects/limits.h"
#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/Hashing.h"
#include "llvm/ADT/STLFunctionalExtras.h"
#include "llvm/ADT/SmallVector.h"

namespace modelc {

// A dimension of an input, or a number that the program computes. Equal fields make equal symbols.
struct Symbol {
  bool operator==(const Symbol&) const = default;

  std::string name;
  int64_t number = 0;  // 0 for a dimension of an input. graph::FreshSymbol numbers the others.
  int64_t least = 0, most = limits::kElements;  // A run fails unless the value is within these.
  int64_t typical = 128;                        // What schedules and layouts are chosen for.
};

struct SizeFactor;

// A product of factors. The constant term of a polynomial has none.
struct SizeTerm {
  bool operator==(const SizeTerm&) const = default;

  int64_t coefficient;
  llvm::SmallVector<const SizeFactor*, 2> factors;
};

class [[gnu::may_alias]] Size {
 public:
  constexpr Size() = default;
  // The few integers that stand for open sizes are far beyond every limit, and move a little.
  template <std::integral Integer>
  constexpr Size(Integer value)  // NOLINT(google-explicit-constructor)
      : encoded_(IsHandle(value) ? kFirstHandle - 1 : static_cast<int64_t>(value)) {}
  explicit Size(const Symbol& symbol);

  // As types and attributes hold it. A fixed size is itself.
  int64_t encoded() const { return encoded_; }
  static Size Decode(int64_t encoded) {
    Size size;
    size.encoded_ = encoded;
    return size;
  }

  bool is_open() const { return IsHandle(encoded_); }
  // Whether it is an open size that has been made, and not just an integer that looks like one.
  bool exists() const;
  bool is_fixed() const { return !is_open(); }
  int64_t fixed() const {
    if (is_open()) ThrowNotFixed();
    return encoded_;
  }
  // An open size's is from 1 to limits::kElements, so it suits only sizes that are never negative.
  int64_t typical() const { return is_open() ? OpenTypical() : encoded_; }
  // Bounds, which stop at the ends of int64_t.
  int64_t least() const { return is_open() ? OpenLeast() : encoded_; }
  int64_t most() const { return is_open() ? OpenMost() : encoded_; }
  // A number that divides all its values, or 0 if it is 0.
  int64_t Multiple() const;
  bool IsMultipleOf(int64_t divisor) const { return Multiple() % divisor == 0; }

  // The symbol, if the size is nothing else.
  const Symbol* AsSymbol() const;
  // Those of an open size. They live as long as the process.
  llvm::ArrayRef<SizeTerm> terms() const;
  // Adds each of its symbols that is not there yet.
  void AddSymbolsTo(llvm::SmallVectorImpl<Size>& symbols) const;
  Size Substitute(llvm::function_ref<Size(Size symbol)> replace) const;

  // "2*batch*tokens + 1"
  std::string ToString() const;

  // Fixed sizes stop at the ends of int64_t.
  friend Size operator+(Size a, Size b) {
    int64_t sum = 0;
    const bool is_plain = a.is_fixed() && b.is_fixed();
    return is_plain && !__builtin_add_overflow(a.encoded_, b.encoded_, &sum) ? sum : Add(a, b);
  }
  friend Size operator*(Size a, Size b) {
    int64_t product = 0;
    const bool is_plain = a.is_fixed() && b.is_fixed();
    return is_plain && !__builtin_mul_overflow(a.encoded_, b.encoded_, &product) ? product
                                                                                 : Multiply(a, b);
  }
  friend Size operator-(Size a) { return a * -1; }
  friend Size operator-(Size a, Size b) { return a + -b; }
  // These round down. With a divisor below 1 they give some number, and do not fail.
  friend Size operator/(Size dividend, Size divisor) { return Divide(dividend, divisor); }
  friend Size operator%(Size dividend, Size divisor) {
    return dividend - dividend / divisor * divisor;
  }
  Size& operator+=(Size other) { return *this = *this + other; }
  Size& operator-=(Size other) { return *this = *this - other; }
  Size& operator*=(Size other) { return *this = *this * other; }
  Size& operator/=(Size other) { return *this = *this / other; }

  friend bool operator==(Size a, Size b) { return a.encoded_ == b.encoded_; }
  // It may differ between processes, so no order may depend on it.
  friend llvm::hash_code hash_value(Size size) {  // NOLINT(readability-identifier-naming)
    return llvm::hash_value(size.encoded_);
  }

  // An open size is encoded as this plus its position in a table of all that have been made.
  static constexpr int64_t kFirstHandle = int64_t{0x6D6F'6465} << 32;

 private:
  static constexpr bool IsHandle(int64_t encoded) { return encoded >> 32 == kFirstHandle >> 32; }
  static Size Add(Size a, Size b);
  static Size Multiply(Size a, Size b);
  static Size Divide(Size dividend, Size divisor);
  [[noreturn]] void ThrowNotFixed() const;
  int64_t OpenTypical() const;
  int64_t OpenLeast() const;
  int64_t OpenMost() const;

  int64_t encoded_ = 0;
};

// Thrown where a size must be fixed and is not, or is too complicated. The compiler turns it into a
// refusal.
class SizeError : public std::runtime_error {
 public:
  explicit SizeError(const std::string& message, Size size = 0)
      : runtime_error(message), size_(size) {}

  // The open size that is in the way, or 0.
  Size size() const { return size_; }

 private:
  Size size_;
};

// What a polynomial cannot take apart. Each is made once, so equal factors have one address.
struct SizeFactor {
  enum class Kind { kSymbol, kQuotient, kMinimum, kMaximum };

  Kind kind;
  Symbol symbol;  // Of kSymbol.
  Size lhs, rhs;  // Of the others. A quotient rounds down, and divides by at least 1.
};

Size MinSize(Size a, Size b);
Size MaxSize(Size a, Size b);
inline Size CeilDiv(Size dividend, Size divisor) { return (dividend + divisor - 1) / divisor; }
inline Size RoundUp(Size size, Size unit) { return CeilDiv(size, unit) * unit; }
// a < b ? if_less : otherwise
Size IfLess(Size a, Size b, Size if_less, Size otherwise);
// The quotient, if algebra shows that nothing remains.
std::optional<Size> ExactQuotient(Size dividend, Size divisor);

bool SurelyAtMost(Size a, Size b);
bool SurelyLess(Size a, Size b);
inline bool SurelyDiffer(Size a, Size b) { return SurelyLess(a, b) || SurelyLess(b, a); }

using Sizes = llvm::SmallVector<Size, 6>;

// A list of sizes, which a list of integers can serve as.
class SizesRef : public llvm::ArrayRef<Size> {
 public:
  using ArrayRef::ArrayRef;
  // NOLINTBEGIN(google-explicit-constructor)
  SizesRef(llvm::ArrayRef<Size> sizes) : ArrayRef(sizes) {}
  SizesRef(llvm::ArrayRef<int64_t> encoded)
      : ArrayRef(reinterpret_cast<const Size*>(encoded.data()), encoded.size()) {}
  SizesRef(const llvm::SmallVectorImpl<int64_t>& list) : SizesRef(llvm::ArrayRef(list)) {}
  SizesRef(const std::vector<int64_t>& list) : SizesRef(llvm::ArrayRef(list)) {}
  SizesRef(const int64_t& only) : SizesRef(llvm::ArrayRef(only)) {}
  // NOLINTEND(google-explicit-constructor)

  llvm::ArrayRef<int64_t> encoded() const {
    return {reinterpret_cast<const int64_t*>(data()), size()};
  }
  bool is_open() const {
    return std::any_of(begin(), end(), [](Size size) { return size.is_open(); });
  }
  llvm::ArrayRef<int64_t> fixed() const {
    for (const Size size : *this) size.fixed();
    return encoded();
  }
  llvm::SmallVector<int64_t, 6> typical() const;

  // NOLINTBEGIN(bugprone-derived-method-shadowing-base-method): a part is a SizesRef too.
  SizesRef drop_front(size_t count = 1) const { return ArrayRef::drop_front(count); }
  SizesRef drop_back(size_t count = 1) const { return ArrayRef::drop_back(count); }
  SizesRef take_front(size_t count = 1) const { return ArrayRef::take_front(count); }
  SizesRef take_back(size_t count = 1) const { return ArrayRef::take_back(count); }
  // NOLINTEND(bugprone-derived-method-shadowing-base-method)

  friend bool operator==(SizesRef a, SizesRef b) { return a.equals(b); }
};

}  // namespace modelc

#endif  // MODELC_DIALECTS_GRAPH_SIZE_H_
