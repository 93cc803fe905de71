#include "backends/cuda/emulator/instructions.h"

namespace modelc::cuda::emulator {
namespace {

// Names such as add belong to two families.
void DefineByType(Decoder& decoder) {
  static const Definitions& floats = *new Definitions(FloatDefinitions());
  static const Definitions& integers = *new Definitions(IntegerDefinitions());
  (decoder.PeekType().is_float() ? floats : integers).at(decoder.opcode())(decoder);
}

Definitions Gather() {
  Definitions all = IntegerDefinitions();
  for (const auto& [name, define] : FloatDefinitions()) {
    const bool shared = all.contains(name);
    all[name] = shared ? DefineByType : define;
  }
  for (const auto family :
       {AtomicDefinitions, BitDefinitions, BulkCopyDefinitions, ComparisonDefinitions,
        ControlDefinitions, ConversionDefinitions, MatrixDefinitions, MbarrierDefinitions,
        MemoryDefinitions, WarpDefinitions, WgmmaDefinitions, WmmaDefinitions}) {
    all.merge(family());
  }
  return all;
}

}  // namespace

const Definitions& AllDefinitions() {
  static const Definitions& all = *new Definitions(Gather());
  return all;
}

}  // namespace modelc::cuda::emulator
