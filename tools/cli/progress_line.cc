#include "tools/cli/progress_line.h"

#include <unistd.h>

#include <iostream>
#include <utility>

namespace modelc::cli {

void ProgressLine::Show(size_t done, size_t total) {
  constexpr std::chrono::milliseconds kPatience(500);
  const auto now = std::chrono::steady_clock::now();
  if (isatty(STDERR_FILENO) && now - start_ >= kPatience) {
    std::cerr << "\rcompiling: " << done << " of " << total << " kernels\033[K";
    is_shown_ = true;
  }
  if (done < total) return;
  Wipe();
  start_ = now;  // `modelc check` may compile again.
}

void ProgressLine::Wipe() {
  if (std::exchange(is_shown_, false)) std::cerr << "\r\033[K";
}

}  // namespace modelc::cli
