// The functions that libFuzzer calls.

#include <cstdlib>
#include <iostream>
#include <new>

#include "absl/strings/match.h"
#include "tests/fuzz/mutator.h"
#include "tests/fuzz/reader.h"

extern "C" {

size_t LLVMFuzzerMutate(char* data, size_t size, size_t most);

int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  try {
    const absl::Status status = modelc::fuzz::Read({data, size});
    // libFuzzer learns these words from the comparison, and a message may quote the file.
    auto has_no_reason = [](absl::string_view text) {
      return absl::StrContains(text, "without saying why");
    };
    if (absl::IsInternal(status) ||
        (has_no_reason(status.message()) && !has_no_reason({data, size}))) {
      std::cerr << "the refusal does not blame the file: " << status << '\n';
      std::abort();
    }
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): the tools report it.
  }
  return 0;
}

size_t LLVMFuzzerCustomMutator(char* data, size_t size, size_t most, unsigned seed) {
  const std::string mutant = modelc::fuzz::Mutator(seed, LLVMFuzzerMutate).Mutate({data, size});
  return mutant.size() <= most ? mutant.copy(data, most) : size;
}
}
