// Splits PTX into words, strings and punctuation. A word keeps its dots, as in "ld.global.f32".

#ifndef MODELC_BACKENDS_CUDA_EMULATOR_LEXER_H_
#define MODELC_BACKENDS_CUDA_EMULATOR_LEXER_H_

#include <cstdint>
#include <string_view>

#include "absl/status/status.h"
#include "backends/cuda/emulator/syntax.h"

namespace modelc::cuda::emulator {

// After an error it gives no more tokens, so that every loop over them ends.
class Lexer {
 public:
  explicit Lexer(std::string_view text) : text_(text) { Next(); }

  std::string_view Peek() const { return token_; }  // Empty at the end.
  std::string_view Next();
  bool Accept(std::string_view token);
  void Expect(std::string_view token);
  std::string_view Name();
  Term Literal();
  uint64_t Integer(uint64_t limit);
  void SkipLine();

  bool done() const { return token_.empty(); }
  bool AtLiteral() const;
  int line() const { return line_; }

  void Malformed(std::string_view expected);
  void Unsupported(std::string_view what);
  const absl::Status& status() const { return status_; }

 private:
  void SkipBlanks();
  void Fail(absl::StatusCode code, std::string_view message);

  std::string_view text_;
  size_t position_ = 0;
  std::string_view token_;
  int line_ = 1;
  absl::Status status_;
};

}  // namespace modelc::cuda::emulator

#endif  // MODELC_BACKENDS_CUDA_EMULATOR_LEXER_H_
