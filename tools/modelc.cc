// The modelc command.

#include "tools/cli/commands.h"

int main(int argc, char** argv) { return modelc::cli::Main({argv + 1, argv + argc}); }
