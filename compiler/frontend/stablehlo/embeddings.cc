// The custom calls of modelc.embedding, which carry their tables' configuration as text.

#include "compiler/frontend/embedding/programs.h"
#include "compiler/frontend/stablehlo/op.h"

namespace modelc::stablehlo {
namespace {

using embedding::Config;

template <Values (*kBuild)(Op&, const Config&)>
Values Configured(Op& op) {
  const absl::StatusOr<Config> config = embedding::ParseConfig(op.Text("backend_config"));
  return config.ok()
             ? kBuild(op, *config)
             : op.Invalid("has a bad configuration: " + std::string(config.status().message()));
}

Values Initialise(Op& op, const Config& config) {
  const Expr seed = op.Real(0);
  if (!op.ok() || seed.rank() != 0 || seed.dtype() != DType::kU32)
    return op.Invalid("needs one u32 as its seed");
  return embedding::Initialise(config, seed);
}

Values LookUp(Op& op, const Config& config) {
  return embedding::LookUp(config, op.builder, op.Parts());
}

Values Update(Op& op, const Config& config) {
  return embedding::Update(config, op.builder, op.Parts(), CallProgram);
}

constexpr Expansion kOps[] = {
    {"@modelc.embedding.initialise", 1, Configured<Initialise>},
    {"@modelc.embedding.lookup", 1, Configured<LookUp>},
    {"@modelc.embedding.update", 1, Configured<Update>},
};

}  // namespace

std::span<const Expansion> EmbeddingOps() { return kOps; }

}  // namespace modelc::stablehlo
