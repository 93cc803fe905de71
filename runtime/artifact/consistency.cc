#include "runtime/artifact/consistency.h"

#include <algorithm>
#include <vector>

#include "runtime/artifact/devices.h"
#include "runtime/artifact/turns.h"

namespace modelc::format {
namespace {

bool IsIn(uint64_t index, const auto& list) { return index < static_cast<uint64_t>(list.size()); }

bool AreIn(const auto& indices, const auto& list) {
  return std::all_of(indices.begin(), indices.end(),
                     [&](uint32_t index) { return IsIn(index, list); });
}

bool HasValidExpressions(const Manifest& manifest) {
  std::vector<int> depths;
  for (const Expression& expression : manifest.expressions()) {
    const Expression::Kind kind = expression.kind();
    const bool is_leaf = kind == Expression::CONSTANT || kind == Expression::SYMBOL;
    if (!Expression::Kind_IsValid(kind) || is_leaf != expression.operands().empty() ||
        !AreIn(expression.operands(), depths) ||
        (kind == Expression::SYMBOL && !IsIn(expression.number(), manifest.symbols()))) {
      return false;
    }
    int depth = 1;
    for (const uint32_t operand : expression.operands())
      depth = std::max(depth, depths[operand] + 1);
    if (depth > kDeepestExpression) return false;
    depths.push_back(depth);
  }
  return true;
}

bool IsValid(const Manifest& manifest, const Kernel& kernel) {
  uint64_t left = kernel.work_items();
  for (const Phase& phase : kernel.phases()) {
    if (phase.grain() == 0 || phase.grain() > phase.work_items() || phase.work_items() > left)
      return false;
    left -= phase.work_items();
  }
  if (kernel.grain() == 0 || (!kernel.phases().empty() && left != 0)) return false;
  if (!kernel.has_open()) return true;
  const OpenKernel& open = kernel.open();
  const auto& expressions = manifest.expressions();
  auto is_valid = [&](const OpenKernel::Phase& phase) {
    return IsIn(phase.work_items(), expressions) && IsIn(phase.grain(), expressions);
  };
  return AreIn(open.sizes(), expressions) && IsIn(open.flops(), expressions) &&
         !open.phases().empty() &&
         std::all_of(open.phases().begin(), open.phases().end(), is_valid);
}

class VariantChecker {
 public:
  VariantChecker(const Manifest& manifest, const Variant& variant)
      : manifest_(manifest), variant_(variant) {}

  bool IsValid() const {
    auto is_late = [](const Port& port) { return port.is_late(); };
    return variant_.inputs_size() == manifest_.inputs_size() &&
           variant_.outputs_size() == manifest_.outputs_size() &&
           std::none_of(variant_.inputs().begin(), variant_.inputs().end(), is_late) &&
           AreValid(variant_.inputs()) && AreValid(variant_.outputs()) && HasValidBlocks() &&
           AreValid(variant_.steps());
  }

 private:
  bool AreValid(const auto& list) const {
    return std::all_of(list.begin(), list.end(), [&](const auto& item) { return IsValid(item); });
  }

  bool IsExpression(uint32_t index) const { return IsIn(index, manifest_.expressions()); }
  bool IsComputed(uint32_t symbol) const {
    return IsIn(symbol, manifest_.symbols()) && manifest_.symbols(symbol).is_computed();
  }
  bool IsLate(uint32_t block) const {
    return IsIn(block, variant_.blocks()) && variant_.blocks(block).is_late();
  }

  bool HasValidBlocks() const {
    for (int index = 0; index < variant_.blocks_size(); ++index) {
      const Block& block = variant_.blocks(index);
      auto is_earlier = [&](int64_t below) { return below < index && !IsLate(below); };
      if (!IsExpression(block.bytes()) ||
          !std::all_of(block.above().begin(), block.above().end(), is_earlier)) {
        return false;
      }
    }
    return true;
  }

  bool HasValidShape(const Port& port) const {
    TensorSpec spec = SpecOf(port);
    if (!IsOpen(port)) {
      return spec.IsValid() && static_cast<uint64_t>(spec.bytes()) == port.bytes() &&
             port.dimension_names().empty() && !port.is_late();
    }
    std::ranges::replace(spec.shape, kOpen, 0);
    return spec.IsValid() && port.sizes_size() == port.shape_size() &&
           port.dimension_names_size() == port.shape_size() &&
           AreIn(port.sizes(), manifest_.expressions()) && port.bytes() == 0 &&
           !port.has_shape_from() && !port.has_sharding();
  }

  bool IsValid(const Port& port) const {
    auto output_is = [&](uint32_t index, const TensorSpec& spec, const auto& sizes) {
      if (!IsIn(index, variant_.outputs())) return false;
      const Port& output = variant_.outputs(index);
      return SpecOf(output) == spec && std::ranges::equal(output.sizes(), sizes) &&
             !output.is_late();
    };
    return HasValidShape(port) && HasValidSharding(port, DeviceCount(manifest_)) &&
           (!port.has_donated_to() || output_is(port.donated_to(), SpecOf(port), port.sizes())) &&
           (!port.has_shape_from() ||
            output_is(port.shape_from(), {DType::kI64, {port.shape_size()}}, port.sizes()));
  }

  bool IsValid(const Part& part, uint64_t bytes) const {
    if (!part.has_open_offset()) return format::IsValid(part, bytes);
    auto is_valid = [&](const Part::Stride& stride) {
      return format::IsValid(stride.count()) && IsExpression(stride.open_bytes());
    };
    return IsExpression(part.open_offset()) &&
           std::all_of(part.strides().begin(), part.strides().end(), is_valid);
  }

  bool IsValid(const Buffer& buffer) const {
    const bool is_open = buffer.has_open_bytes() || buffer.part().has_open_offset();
    auto fits = [&](uint64_t offset, uint64_t room) {
      return offset <= room && (is_open || WholeBytes(buffer) <= room - offset);
    };
    auto fits_port = [&](uint32_t index, const auto& ports) {
      return IsIn(index, ports) && (IsOpen(ports[index]) || fits(0, ports[index].bytes()));
    };
    if (buffer.has_open_bytes() && !IsExpression(buffer.open_bytes())) return false;
    if (buffer.has_part() && !IsValid(buffer.part(), buffer.has_open_bytes() ? 0 : buffer.bytes()))
      return false;
    switch (buffer.place_case()) {
      case Buffer::kInput:
        return fits_port(buffer.input(), variant_.inputs());
      case Buffer::kOutput:
        return fits_port(buffer.output(), variant_.outputs());
      case Buffer::kArenaOffset:
        return fits(buffer.arena_offset(), variant_.arena_bytes());
      case Buffer::kWeightsOffset:
        return fits(buffer.weights_offset(), manifest_.weights().bytes());
      case Buffer::kBlock:
        return IsIn(buffer.block(), variant_.blocks());
      case Buffer::PLACE_NOT_SET:
        return false;
    }
  }

  bool IsScalar(const Buffer& buffer, uint64_t bytes) const {
    return IsValid(buffer) && !buffer.has_open_bytes() && buffer.bytes() == bytes;
  }

  bool IsWritable(const Buffer& buffer) const {
    return IsValid(buffer) && !buffer.has_input() && !buffer.has_weights_offset();
  }

  bool IsValid(const Launch& launch) const {
    if (!IsIn(launch.kernel(), manifest_.kernels()) || !AreValid(launch.buffers())) return false;
    const Kernel& kernel = manifest_.kernels(launch.kernel());
    if (kernel.has_open())
      return launch.buffers_size() >= kernel.input_types_size() + kernel.output_types_size();
    return std::none_of(launch.buffers().begin(), launch.buffers().end(),
                        [](const Buffer& buffer) { return buffer.has_open_bytes(); });
  }

  bool IsValid(const Copy& copy) const {
    const Buffer &from = copy.source(), &to = copy.destination();
    return IsValid(from) && IsValid(to) && from.bytes() == to.bytes() &&
           from.has_open_bytes() == to.has_open_bytes() && from.open_bytes() == to.open_bytes();
  }

  bool IsValid(const Branch& branch) const {
    if (branch.has_count() && (!format::IsValid(branch.count()) || branch.has_selector()))
      return false;
    const uint64_t bytes = branch.selector().bytes();
    return !branch.targets().empty() &&
           std::ranges::max(branch.targets()) <= static_cast<uint32_t>(variant_.steps_size()) &&
           (!branch.has_selector() ||
            (IsScalar(branch.selector(), bytes) && bytes <= sizeof(uint32_t)));
  }

  bool IsValid(const Collective& collective) const {
    return format::IsValid(collective, DeviceCount(manifest_)) && IsValid(collective.transfer()) &&
           AreValid(collective.sources()) &&
           std::all_of(collective.results().begin(), collective.results().end(),
                       [&](const Buffer& result) { return IsWritable(result); });
  }

  bool IsValid(const Assign& assign) const {
    return assign.symbols_size() == assign.sizes_size() &&
           assign.symbols_size() <= manifest_.symbols_size() &&
           AreIn(assign.sizes(), manifest_.expressions()) &&
           std::all_of(assign.symbols().begin(), assign.symbols().end(),
                       [&](uint32_t symbol) { return IsComputed(symbol); });
  }

  bool IsValid(const Step& step) const {
    switch (step.action_case()) {
      case Step::kLaunch:
        return IsValid(step.launch());
      case Step::kCopy:
        return IsValid(step.copy());
      case Step::kBranch:
        return IsValid(step.branch());
      case Step::kStart:
      case Step::kFinish:
        return IsValid(*CollectiveOf(step));
      case Step::kDeviceId:
        return IsScalar(step.device_id(), sizeof(uint32_t));
      case Step::kSeed:
        return IsScalar(step.seed(), sizeof(uint64_t)) && IsWritable(step.seed());
      case Step::kRequire:
        return IsExpression(step.require().size());
      case Step::kDefine:
        return IsComputed(step.define().symbol()) &&
               IsScalar(step.define().source(), sizeof(int64_t));
      case Step::kAssign:
        return IsValid(step.assign());
      case Step::kPlace:
        return IsLate(step.place());
      case Step::kRelease:
        return IsLate(step.release());
      case Step::kMove:
        return IsLate(step.move().source()) && IsLate(step.move().destination()) &&
               step.move().source() != step.move().destination();
      case Step::kSizeOutput:
        return IsIn(step.size_output(), variant_.outputs()) &&
               variant_.outputs(step.size_output()).is_late();
      case Step::ACTION_NOT_SET:
        return false;
    }
  }

  const Manifest& manifest_;
  const Variant& variant_;
};

}  // namespace

bool HasValidTables(const Manifest& manifest) {
  auto is_valid_symbol = [](const Symbol& symbol) {
    return symbol.least() <= symbol.typical() && symbol.typical() <= symbol.most();
  };
  auto is_valid_kernel = [&](const Kernel& kernel) { return IsValid(manifest, kernel); };
  for (const NamedWeight& weight : manifest.named_weights()) {
    if (!SpecOf(weight).IsValid()) return false;
  }
  return manifest.devices() <= (manifest.expressions().empty() ? kMaxDevices : 1) &&
         std::all_of(manifest.symbols().begin(), manifest.symbols().end(), is_valid_symbol) &&
         HasValidExpressions(manifest) &&
         std::all_of(manifest.kernels().begin(), manifest.kernels().end(), is_valid_kernel);
}

bool IsValid(const Manifest& manifest, const Variant& variant) {
  return VariantChecker(manifest, variant).IsValid();
}

}  // namespace modelc::format
