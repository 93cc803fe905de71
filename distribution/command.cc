// The entry point that the wheel's `modelc` script calls, from python/modelc/__main__.py.

#include "tools/cli/commands.h"

// Takes the arguments without the program's name, and returns the exit status.
// NOLINTNEXTLINE(readability-identifier-naming): it is a C function.
extern "C" [[gnu::visibility("default")]] int modelc_command(int count,
                                                             const char* const* arguments) {
  return modelc::cli::Main({arguments, arguments + count});
}
