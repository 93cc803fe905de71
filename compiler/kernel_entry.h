// What a manifest says about a kernel: how to launch it, and what `modelc inspect` shows of it.

#ifndef MODELC_COMPILER_KERNEL_ENTRY_H_
#define MODELC_COMPILER_KERNEL_ENTRY_H_

#include "compiler/expression_table.h"
#include "compiler/target.h"

namespace modelc {

format::Kernel KernelEntry(plan::KernelOp op, const Code::Kernel& code,
                           ExpressionTable& expressions);

}  // namespace modelc

#endif  // MODELC_COMPILER_KERNEL_ENTRY_H_
