// Symbolic integers, for the coordinates and offsets of tensor elements.
//
// An Index is a sum of atoms times Sizes. Every atom has a known range, which lets most of the
// divisions that reshapes introduce cancel. With j < 48 and a vector's lane < 8:
//
//   (384·i + 8·j + lane) / 32  =  12·i + j / 4           the same in every lane
//   (384·i + 8·j + lane) % 32  =  8·(j % 4) + lane       consecutive, so one vector load
//
// Open sizes cancel in the same way: with j < tokens, (tokens·i + j) / tokens = i.

#ifndef MODELC_COMPILER_INDEXING_INDEX_H_
#define MODELC_COMPILER_INDEXING_INDEX_H_

#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <utility>

#include "dialects/graph/size.h"
#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/DenseMap.h"
#include "llvm/ADT/DenseSet.h"
#include "llvm/ADT/Hashing.h"
#include "llvm/ADT/STLFunctionalExtras.h"
#include "llvm/ADT/SmallVector.h"

namespace modelc {

struct Atom;
class IndexSpace;

class Index {
 public:
  struct Term {
    bool operator==(const Term&) const = default;
    // Whether the factor is negative.
    bool Falls() const;

    const Atom* atom;
    Size factor;
  };

  // NOLINTBEGIN(google-explicit-constructor)
  Index(int64_t constant = 0) : constant_(constant) {}
  Index(Size constant) : constant_(constant) {}
  // NOLINTEND(google-explicit-constructor)
  explicit Index(const Atom* atom) : terms_({{atom, 1}}) {}

  Size constant() const { return constant_; }
  // In the order in which their atoms were made.
  llvm::ArrayRef<Term> terms() const { return terms_; }
  // The atom, if the index is nothing else.
  const Atom* AsAtom() const;

  Size min() const;
  Size max() const;
  // A number that divides all its values, or 0 if it is 0.
  int64_t Multiple() const;
  // The width of the vector across which it varies, or 1.
  int lanes() const;
  // How many times a kernel computes it, if it does so outside every loop that it can.
  double trips() const;

  bool DependsOn(const Atom* variable) const;
  // The factor of `variable`, unless it also occurs in a quotient or a remainder.
  std::optional<Size> FactorOf(const Atom* variable) const;
  // How much it grows when `variable` goes from 0 to 1, with all others 0.
  Size FirstStep(const Atom* variable) const;
  // If it is `base + lane`, the base.
  std::optional<Index> ConsecutiveFrom() const;

  // Replaces each variable and lane.
  Index Substitute(llvm::function_ref<Index(const Atom*)> replace) const;
  // Splits it into `unit · coarse + fine`, where 0 <= fine < unit. Gives {coarse, fine}.
  std::optional<std::pair<Index, Index>> SplitAt(Size unit) const;
  // Turns `c · (x / c) + x % c` back into x.
  Index Recombined() const;

  // Bounds it while the `varies` leaves take all their values: gives {least, how many values}.
  // All sizes must be fixed.
  std::pair<Index, int64_t> Hull(llvm::function_ref<bool(const Atom*)> varies) const;

  std::string ToString() const;

  friend Index operator+(const Index& a, const Index& b);
  // An open factor must never be negative, unless it is that of a term.
  friend Index operator*(const Index& index, Size factor);
  friend Index operator-(const Index& a, const Index& b) { return a + b * -1; }
  // These round down.
  friend Index operator/(const Index& index, Size divisor) { return index.Divide(divisor).first; }
  friend Index operator%(const Index& index, Size divisor) { return index.Divide(divisor).second; }
  bool operator==(const Index&) const = default;
  friend llvm::hash_code hash_value(const Index& index);  // NOLINT(readability-identifier-naming)

 private:
  // As SplitAt, but only the least value of `fine` is sure to be in range.
  std::pair<Index, Index> Separate(Size unit) const;
  std::pair<Index, Index> Divide(Size divisor) const;

  // The atom must be later than all that it has. `falls` says whether the factor is negative.
  void Append(const Atom* atom, Size factor, bool falls);

  Size constant_;
  llvm::SmallVector<Term, 2> terms_;
};

// An integer from 0 to size - 1.
struct Atom {
  enum class Kind { kVariable, kLane, kQuotient, kRemainder };

  bool IsLeaf() const { return kind == Kind::kVariable || kind == Kind::kLane; }

  Kind kind;
  Size size;
  int lanes = 1;
  double trips = 1;
  Index dividend;  // Never negative.
  Size divisor;
  IndexSpace* space = nullptr;
  size_t id = 0;
};

// Owns atoms.
class IndexSpace {
 public:
  IndexSpace() = default;
  IndexSpace(const IndexSpace&) = delete;

  // With a fixed size of 1, these give the constant 0.
  Index Variable(Size size, double trips = 1, int lanes = 1);
  Index Lane(int lanes);

  // Of the factor of a term.
  bool IsNegative(Size factor) const {
    return factor.is_fixed() ? factor.fixed() < 0 : negative_factors_.contains(factor.encoded());
  }

 private:
  friend class Index;

  const Atom* Add(Atom atom);
  // The quotient and the remainder, as atoms.
  std::pair<Index, Index> Division(const Index& dividend, Size divisor);

  // An open factor such as width - 2 does not show its sign, but how its term was made does.
  llvm::DenseSet<int64_t> negative_factors_;
  std::deque<Atom> atoms_;
  llvm::DenseMap<int, const Atom*> lanes_;
  // By hash. The remainder is the atom after its quotient.
  llvm::DenseMap<size_t, llvm::SmallVector<const Atom*, 1>> quotients_;
};

// One index for each dimension of a tensor.
using Point = llvm::SmallVector<Index, 4>;
using PointRef = llvm::ArrayRef<Index>;

// Between a point and its position in row-major order.
Index Linearize(PointRef point, SizesRef shape);
Point Delinearize(Index position, SizesRef shape);

int LanesOf(PointRef point);
double TripsOf(PointRef point);

}  // namespace modelc

#endif  // MODELC_COMPILER_INDEXING_INDEX_H_
