// Open sizes: what a manifest's expressions come to in one run.

#ifndef MODELC_RUNTIME_ARTIFACT_SIZES_H_
#define MODELC_RUNTIME_ARTIFACT_SIZES_H_

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "runtime/artifact/format.h"

namespace modelc {

// A shape for each input.
using InputShapes = std::span<const std::vector<int64_t>>;

// Where a block lies, from the start of the arena.
struct BlockPlace {
  uint64_t offset = 0, bytes = 0;
};

// An expression is evaluated when it is first asked for, so one that overflows matters only if a
// step uses it. Only constructing and failing allocate. One thread uses it at a time.
class RunSizes {
 public:
  // No buffer is larger, so a sum of sizes does not overflow.
  static constexpr int64_t kMostBytes = int64_t{1} << 50;

  // The manifest has been verified, and outlives this.
  explicit RunSizes(const format::Manifest& manifest);

  // Gives the inputs' symbols their values, and forgets all others. It fails if the shapes do not
  // fit the ports, or break a requirement that the run would check before its first other step.
  absl::Status Start(const format::Variant& variant, InputShapes shapes);
  // The same for a variant whose inputs are fixed.
  absl::Status Start(const format::Variant& variant);
  const format::Variant& variant() const { return *variant_; }

  // Nothing if it overflows, or has a symbol that has no value yet.
  std::optional<int64_t> Value(uint32_t expression) const;
  // Nor if it is negative, or above kMostBytes.
  std::optional<uint64_t> Count(uint32_t expression) const;

  // With format::kOpen for each dimension that data has yet to decide.
  void GetShape(const format::Port& port, std::vector<int64_t>& shape) const;
  TensorSpec SpecOf(const format::Port& port) const;
  // Nothing if a dimension is not known yet, or they are too large.
  std::optional<uint64_t> BytesOf(const format::Port& port) const;

  // Finds a place for each of the variant's blocks that is not late, and returns the arena's size.
  // A block whose size is not valid gets no bytes, and fails the step that uses it.
  uint64_t PlanBlocks(std::span<BlockPlace> places) const;

  // The steps of the same names.
  absl::Status Require(const format::Require& step) const;
  absl::Status Define(uint32_t symbol, int64_t value);
  absl::Status Assign(const format::Assign& step);

  // ", where n is 3 (dimension 0 of input 'x')", with each symbol of the expressions.
  std::string Where(std::span<const uint32_t> expressions) const;
  // The same, with each symbol of the inputs.
  std::string WhereInputs() const;
  // The errors for when Count and BytesOf give nothing. `node` may be empty.
  absl::Status BadCount(std::string_view node, uint32_t expression) const;
  absl::Status BadPort(std::string_view kind, const format::Port& port) const;

 private:
  struct Memo {
    int64_t value = 0;
    uint64_t epoch = 0;  // It holds while this is the current one.
  };

  int64_t Evaluate(uint32_t index) const;
  int64_t Compute(const format::Expression& expression) const;
  absl::Status BindInput(const format::Port& port, const std::vector<int64_t>& shape);
  absl::Status FinishStart();
  std::vector<bool> SymbolsOf(std::span<const uint32_t> expressions) const;
  std::string List(const std::vector<bool>& symbols) const;
  std::string OriginOf(int symbol) const;
  // It blames the caller's shapes, or else the data.
  absl::Status Failure(const std::string& what, std::span<const uint32_t> expressions) const;

  const format::Manifest* manifest_;
  const format::Variant* variant_ = nullptr;
  std::vector<int64_t> symbols_, assigned_;
  mutable std::vector<Memo> memos_;
  uint64_t epoch_ = 1;
};

// The shapes that the variant was tuned for.
std::vector<std::vector<int64_t>> TypicalShapes(const format::Manifest& manifest,
                                                const format::Variant& variant);

// For reports, not for running. In a manifest that has only the variant of `sizes`, it writes what
// they decide: the ports' shapes, the buffers' and the arena's bytes, and the kernels' work.
void DescribeAt(const RunSizes& sizes, format::Manifest& manifest);

}  // namespace modelc

#endif  // MODELC_RUNTIME_ARTIFACT_SIZES_H_
