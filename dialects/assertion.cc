#include "dialects/assertion.h"

#include <cstdio>
#include <cstdlib>
#include <string_view>

namespace modelc {

bool AssertionsAreOn() {
  static const bool kAreOn = [] {
    const char* value = std::getenv("MODELC_ASSERTIONS");
    return value != nullptr && std::string_view(value) == "1";
  }();
  return kAreOn;
}

void FailAssertion(const char* condition, const char* file, int line) {
  std::fprintf(stderr, "%s:%d: this assertion failed: %s\n", file, line, condition);
  std::abort();
}

}  // namespace modelc
