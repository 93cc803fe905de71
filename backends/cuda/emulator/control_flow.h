// Finds loops, and ranks instructions so that a diverged warp comes together as early as it can.

#ifndef MODELC_BACKENDS_CUDA_EMULATOR_CONTROL_FLOW_H_
#define MODELC_BACKENDS_CUDA_EMULATOR_CONTROL_FLOW_H_

#include "backends/cuda/emulator/program.h"

namespace modelc::cuda::emulator {

// An instruction ranks above all that lead to it, back edges aside, and what follows a loop ranks
// above all of the loop. The order of the text has neither property: compilers move cold blocks.
void AnalyseControlFlow(Program& program);

}  // namespace modelc::cuda::emulator

#endif  // MODELC_BACKENDS_CUDA_EMULATOR_CONTROL_FLOW_H_
