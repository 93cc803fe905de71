// Makes the choices of one kernel's schedule, and keeps them as data.
//
// A target describes the schedules of a kernel as a function that makes one choice after another.
// For each, it gives a name, the values that are legal after the choices so far, and the one that
// it expects to be fastest:
//
//   tile.rows = chooser.Number("tile_rows", LegalValues::OneOf({64, 128}), FastestRows(gemm));
//   stages = chooser.Number("stages", LegalValues::Range(2, StagesThatFit(tile)), 3);
//
// The chooser answers with that best value, unless the kernel pins another or a test has asked for
// a random one. Its answer is always legal, even after an illegal pin, so the function needs no
// error handling. When the kernel is emitted, the same function reads the schedule back.

#ifndef MODELC_COMPILER_CHOOSER_H_
#define MODELC_COMPILER_CHOOSER_H_

#include <optional>
#include <random>
#include <string>
#include <utility>

#include "compiler/estimate.h"
#include "compiler/legal_values.h"
#include "dialects/graph/ops.h"

namespace modelc {

class Chooser {
 public:
  // A choice as it was made, for a search among the schedules.
  struct Decision {
    mlir::NamedAttribute choice;
    bool is_best;
    // The legal values that are one step away. A long range of numbers has steps only at its ends,
    // at the best value and at the powers of two.
    llvm::SmallVector<mlir::Attribute> neighbours;
  };

  // `pins` may be null. With `random`, it draws the choices that are not pinned.
  Chooser(mlir::MLIRContext* context, mlir::DictionaryAttr pins, std::mt19937_64* random = nullptr);
  // Answers from a schedule that the same function has made for the same kernel.
  static Chooser Reading(mlir::DictionaryAttr schedule);

  // If a pin or a draw has made `best` illegal, it is rounded down to a legal value.
  int64_t Number(llvm::StringRef name, const LegalValues& legal, int64_t best);
  // A list, each of whose elements has legal values of its own.
  graph::Shape Numbers(llvm::StringRef name, llvm::ArrayRef<LegalValues> legal,
                       graph::ShapeRef best);
  // Any of the `candidates`, in their order.
  graph::Shape Subset(llvm::StringRef name, graph::ShapeRef candidates, graph::ShapeRef best);
  // Unless `is_free`, only `best` is legal.
  bool Flag(llvm::StringRef name, bool is_free, bool best);
  llvm::StringRef Word(llvm::StringRef name, llvm::ArrayRef<llvm::StringRef> legal,
                       llvm::StringRef best);

  // Declares that the choices are illegal together, although each is legal alone. That must not
  // happen to the best ones. `reason` is a clause, such as "its blocks do not fit".
  void Refuse(const std::string& reason);
  // Until the next call, every choice has this before its name. It keeps a kernel's parts apart.
  void SetPrefix(std::string prefix) { prefix_ = std::move(prefix); }

  // Forgets the choices so far, for a target that finds out by trial what fits.
  void Restart() {
    chosen_.clear();
    decisions_.clear();
  }

  // A target whose best values come from a cost model says what that expects of the chosen ones.
  void SetEstimate(Estimate estimate) { estimate_ = std::move(estimate); }
  const Estimate& estimate() const { return estimate_; }

  // Call this before the first choice.
  void KeepDecisions() { keeps_decisions_ = true; }
  llvm::ArrayRef<Decision> decisions() const { return decisions_; }

  bool is_reading() const { return is_reading_; }
  bool is_drawing() const { return random_ != nullptr; }
  bool has_pins() const { return pins_ && !pins_.empty(); }

  // Once all the choices are made: why the schedule is illegal, if it is.
  std::optional<std::string> Fault() const;
  mlir::DictionaryAttr Schedule() const { return builder_.getDictionaryAttr(chosen_); }

 private:
  // What Decide needs to know of a choice, whatever the type of its value.
  struct Options {
    mlir::Attribute best;
    llvm::function_ref<mlir::Attribute()> draw;
    llvm::function_ref<bool(mlir::Attribute)> is_legal;
    llvm::function_ref<std::string()> describe;  // The legal values.
    llvm::function_ref<llvm::SmallVector<mlir::Attribute>(mlir::Attribute)> neighbours;
  };

  mlir::Attribute Decide(llvm::StringRef own_name, const Options& options);
  int64_t Legalized(const LegalValues& legal, int64_t best) const;
  int64_t DrawBelow(int64_t count) { return (*random_)() % count; }
  int64_t Draw(const LegalValues& legal);

  mutable mlir::Builder builder_;
  mlir::DictionaryAttr pins_;
  std::mt19937_64* random_;
  bool is_reading_ = false;
  std::string prefix_;
  llvm::SmallVector<mlir::NamedAttribute> chosen_;  // In the order in which they were made.
  std::optional<std::string> refusal_;              // The first.
  Estimate estimate_;
  bool keeps_decisions_ = false;
  llvm::SmallVector<Decision, 0> decisions_;
};

}  // namespace modelc

#endif  // MODELC_COMPILER_CHOOSER_H_
