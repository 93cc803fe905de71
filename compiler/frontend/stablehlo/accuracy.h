// The accuracy that an op such as stablehlo.exponential may ask for, in its `result_accuracy`.

#ifndef MODELC_COMPILER_FRONTEND_STABLEHLO_ACCURACY_H_
#define MODELC_COMPILER_FRONTEND_STABLEHLO_ACCURACY_H_

#include "compiler/frontend/stablehlo/op.h"

namespace modelc::stablehlo {

// Whether the op meets its tolerance only if it is computed in f64. It refuses a tolerance that f64
// would not meet either. Each function has one implementation, which serves any other request.
bool NeedsF64ForAccuracy(Op& op);

}  // namespace modelc::stablehlo

#endif  // MODELC_COMPILER_FRONTEND_STABLEHLO_ACCURACY_H_
