// How the threads of a team put their partial results together.

#ifndef MODELC_BACKENDS_CUDA_CODEGEN_TEAM_H_
#define MODELC_BACKENDS_CUDA_CODEGEN_TEAM_H_

#include "backends/cuda/codegen/kernel.h"

namespace modelc::cuda {

// This thread's number within its team.
Index MemberOf(Function& function, Team team);

// The item of this thread's team. The last block's teams may get items that do not exist.
Index ItemOf(Function& function, Team team);

// Gives every member the combination of all members' `sums`. All threads of the block take part.
Vals CombineTeam(Function& function, Team team, Vals sums,
                 llvm::function_ref<Vals(const Vals&, const Vals&)> combine);

}  // namespace modelc::cuda

#endif  // MODELC_BACKENDS_CUDA_CODEGEN_TEAM_H_
