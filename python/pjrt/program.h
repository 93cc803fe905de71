// A compiled program, loaded on the target.

#ifndef MODELC_PYTHON_PJRT_PROGRAM_H_
#define MODELC_PYTHON_PJRT_PROGRAM_H_

#include <memory>

#include "python/pjrt/program.pb.h"
#include "runtime/model.h"

namespace modelc::pjrt {

struct Program {
  ProgramFacts facts;
  std::shared_ptr<const Model> model;
};

}  // namespace modelc::pjrt

#endif  // MODELC_PYTHON_PJRT_PROGRAM_H_
