// Tells a terminal how far compiling has got, once that has taken a while.

#ifndef MODELC_TOOLS_CLI_PROGRESS_LINE_H_
#define MODELC_TOOLS_CLI_PROGRESS_LINE_H_

#include <chrono>
#include <cstddef>

namespace modelc::cli {

// One line on standard error, which is wiped after the last kernel, or else at the end.
class ProgressLine {
 public:
  ~ProgressLine() { Wipe(); }

  void Show(size_t done, size_t total);

 private:
  void Wipe();

  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  bool is_shown_ = false;
};

}  // namespace modelc::cli

#endif  // MODELC_TOOLS_CLI_PROGRESS_LINE_H_
