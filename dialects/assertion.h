// MODELC_ASSERT states an invariant of the compiler:
//
//   MODELC_ASSERT(rows % tile_rows == 0 && "a block holds whole tiles");
//
// It is checked if the environment has MODELC_ASSERTIONS=1, as it has in every test. The standard
// `assert` cannot serve: Debian's LLVM is built without assertions, and its headers must agree.

#ifndef MODELC_DIALECTS_ASSERTION_H_
#define MODELC_DIALECTS_ASSERTION_H_

#define MODELC_ASSERT(...)                                        \
  (!::modelc::AssertionsAreOn() || static_cast<bool>(__VA_ARGS__) \
       ? void()                                                   \
       : ::modelc::FailAssertion(#__VA_ARGS__, __FILE__, __LINE__))

namespace modelc {

bool AssertionsAreOn();
// Prints the condition and its place, and aborts.
[[noreturn]] void FailAssertion(const char* condition, const char* file, int line);

}  // namespace modelc

#endif  // MODELC_DIALECTS_ASSERTION_H_
