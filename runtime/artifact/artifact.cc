#include "runtime/artifact/artifact.h"

#include <algorithm>
#include <cstring>

#include "absl/strings/str_join.h"
#include "runtime/artifact/devices.h"
#include "runtime/artifact/parsed.h"
#include "runtime/artifact/turns.h"
#include "runtime/artifact/variants.h"
#include "runtime/status_macros.h"
#include "runtime/text.h"

namespace modelc {
namespace {

using format::Buffer;
using format::Header;
using format::Manifest;
using format::Variant;

absl::Status Damaged(const std::string& why) {
  return absl::DataLossError("the artifact is damaged (" + why + "): copy or compile it again");
}

absl::StatusOr<Header> ReadHeader(std::string_view file) {
  if (file.empty())
    return absl::DataLossError("the file is empty, where a modelc artifact should be");
  // The rest of the magic is there to be mangled by a transfer as text, which the checksum finds.
  if (!file.starts_with(format::kMagic.substr(0, 4))) {
    return absl::DataLossError(
        "this is not a modelc artifact: `modelc inspect` says what it is, and `modelc compile` "
        "makes one");
  }
  Header header{};
  if (file.size() < sizeof(header)) return Damaged("it is cut short");
  std::memcpy(&header, file.data(), sizeof(header));
  if (header.header_checksum != format::Checksum(header)) {
    return Damaged("its header fails its checksum");
  }
  if (header.version > format::kVersion) {
    return absl::DataLossError(
        Format("the artifact has format version %d, but this modelc reads up to %d: upgrade modelc",
               header.version, format::kVersion));
  }
  if (header.file_bytes != file.size()) {
    return Damaged(Format("it %s: %d bytes instead of %d",
                          file.size() < header.file_bytes ? "is cut short" : "has grown",
                          file.size(), header.file_bytes));
  }
  return header;
}

absl::Status CheckHeaderOfFile(const std::string& path) {
  ASSIGN_OR_RETURN(const Mapping ends, Mapping::OfEndsOfFile(path));
  return About(path, ReadHeader(ends.bytes()).status());
}

// Returns the `bytes` at `offset`, and moves `offset` past their padding.
absl::StatusOr<std::string_view> ReadPart(std::string_view file, uint64_t& offset, uint64_t bytes,
                                          uint64_t checksum, const std::string& name) {
  const uint64_t end = format::AlignUp(offset + bytes, format::kPageBytes);
  if (bytes > file.size() || end > file.size() ||
      format::Checksum(file.substr(offset, end - offset)) != checksum) {
    return Damaged("the checksum of its " + name + " fails");
  }
  return file.substr(std::exchange(offset, end), bytes);
}

bool IsValid(const Variant& variant, const format::Port& port) {
  const TensorSpec spec = SpecOf(port);
  auto output_is = [&](int64_t index, const TensorSpec& wanted) {
    return index < variant.outputs_size() && SpecOf(variant.outputs(index)) == wanted;
  };
  if (port.has_donated_to() && !output_is(port.donated_to(), spec)) return false;
  if (port.has_shape_from() && !output_is(port.shape_from(), {DType::kI64, {port.shape_size()}})) {
    return false;
  }
  return spec.IsValid() && static_cast<uint64_t>(spec.bytes()) == port.bytes();
}

bool IsValid(const Manifest& manifest, const Variant& variant, const Buffer& buffer) {
  auto fits = [&](uint64_t offset, uint64_t room) {
    return offset <= room && format::WholeBytes(buffer) <= room - offset;
  };
  auto fits_port = [&](int64_t index, const auto& ports) {
    return index < ports.size() && fits(0, ports[index].bytes());
  };
  if (buffer.has_part() && !format::IsValid(buffer.part(), buffer.bytes())) return false;
  switch (buffer.place_case()) {
    case Buffer::kInput:
      return fits_port(buffer.input(), variant.inputs());
    case Buffer::kOutput:
      return fits_port(buffer.output(), variant.outputs());
    case Buffer::kArenaOffset:
      return fits(buffer.arena_offset(), variant.arena_bytes());
    case Buffer::kWeightsOffset:
      return fits(buffer.weights_offset(), manifest.weights().bytes());
    case Buffer::PLACE_NOT_SET:
      return false;
  }
}

bool IsValid(const Manifest& manifest, const Variant& variant, const format::Step& step) {
  auto valid = [&](const Buffer& buffer) { return IsValid(manifest, variant, buffer); };
  switch (step.action_case()) {
    case format::Step::kLaunch:
      return step.launch().kernel() < static_cast<uint32_t>(manifest.kernels_size()) &&
             std::all_of(step.launch().buffers().begin(), step.launch().buffers().end(), valid);
    case format::Step::kCopy:
      return valid(step.copy().source()) && valid(step.copy().destination()) &&
             step.copy().source().bytes() == step.copy().destination().bytes();
    case format::Step::kBranch: {
      const format::Branch& branch = step.branch();
      if (branch.has_count() && (!format::IsValid(branch.count()) || branch.has_selector()))
        return false;
      return !branch.targets().empty() &&
             std::ranges::max(branch.targets()) <= static_cast<uint32_t>(variant.steps_size()) &&
             (!branch.has_selector() ||
              (valid(branch.selector()) && branch.selector().bytes() <= sizeof(uint32_t)));
    }
    case format::Step::kStart:
    case format::Step::kFinish: {
      const format::Collective& collective = *CollectiveOf(step);
      auto is_writable = [&](const Buffer& buffer) {
        return valid(buffer) && (buffer.has_output() || buffer.has_arena_offset());
      };
      return format::IsValid(collective, DeviceCount(manifest)) && valid(collective.transfer()) &&
             std::all_of(collective.sources().begin(), collective.sources().end(), valid) &&
             std::all_of(collective.results().begin(), collective.results().end(), is_writable);
    }
    case format::Step::kDeviceId:
      return valid(step.device_id()) && step.device_id().bytes() == sizeof(uint32_t);
    case format::Step::ACTION_NOT_SET:
      return false;
  }
}

bool IsValid(const Manifest& manifest, const Variant& variant) {
  auto valid_port = [&](const format::Port& port) {
    return IsValid(variant, port) && HasValidSharding(port, DeviceCount(manifest));
  };
  return variant.inputs_size() == manifest.inputs_size() &&
         variant.outputs_size() == manifest.outputs_size() &&
         std::all_of(variant.inputs().begin(), variant.inputs().end(), valid_port) &&
         std::all_of(variant.outputs().begin(), variant.outputs().end(), valid_port) &&
         std::all_of(variant.steps().begin(), variant.steps().end(),
                     [&](const format::Step& step) { return IsValid(manifest, variant, step); });
}

bool HasValidItems(const format::Kernel& kernel) {
  uint64_t left = kernel.work_items();
  for (const format::Phase& phase : kernel.phases()) {
    if (phase.grain() == 0 || phase.grain() > phase.work_items() || phase.work_items() > left)
      return false;
    left -= phase.work_items();
  }
  return kernel.grain() > 0 && (kernel.phases().empty() || left == 0);
}

bool IsValid(const Artifact& artifact) {
  const Manifest& manifest = artifact.manifest();
  if (manifest.devices() > format::kMaxDevices) return false;
  for (const format::NamedWeight& weight : manifest.named_weights()) {
    if (!SpecOf(weight).IsValid()) return false;
  }
  for (size_t index = 0; index < artifact.variant_count(); ++index) {
    if (!IsValid(manifest, artifact.variant(index))) return false;
  }
  return std::all_of(manifest.kernels().begin(), manifest.kernels().end(), HasValidItems);
}

// The manifest is on an arena. So is the result, which shares its ports and steps.
const Variant* ShareFirstVariant(Manifest& manifest) {
  Variant& variant = *google::protobuf::Arena::CreateMessage<Variant>(manifest.GetArena());
  auto share = [](auto* from, auto* to) {
    for (auto& part : *from) to->UnsafeArenaAddAllocated(&part);
  };
  *variant.mutable_name() = manifest.variant_name();
  share(manifest.mutable_inputs(), variant.mutable_inputs());
  share(manifest.mutable_outputs(), variant.mutable_outputs());
  share(manifest.mutable_steps(), variant.mutable_steps());
  variant.set_arena_bytes(manifest.arena_bytes());
  return &variant;
}

}  // namespace

absl::StatusOr<Artifact> Artifact::Open(const std::string& path) {
  // The header first, since a file of the wrong kind may be larger than the machine's memory.
  RETURN_IF_ERROR(CheckHeaderOfFile(path));
  ASSIGN_OR_RETURN(Mapping file, Mapping::OfFile(path));
  return About(path, FromMapping(std::move(file)));
}

absl::StatusOr<Artifact> Artifact::CopyOf(std::span<const std::string_view> pieces) {
  size_t bytes = 0;
  for (std::string_view piece : pieces) bytes += piece.size();
  ASSIGN_OR_RETURN(Mapping file, Mapping::Allocate(bytes));
  char* next = file.data();
  for (std::string_view piece : pieces) next += piece.copy(next, piece.size());
  return FromMapping(std::move(file));
}

absl::StatusOr<Artifact> Artifact::FromMapping(Mapping file) {
  ASSIGN_OR_RETURN(Artifact artifact, Verify(file.bytes()));
  artifact.file_ = std::make_shared<Mapping>(std::move(file));
  return artifact;
}

absl::StatusOr<Artifact> Artifact::Borrow(std::string_view bytes) {
  if (reinterpret_cast<uintptr_t>(bytes.data()) % format::kBufferAlignment == 0) {
    return Verify(bytes);
  }
  return absl::InvalidArgumentError(
      Format("to be used in place, an artifact must start at a multiple of %d bytes",
             format::kBufferAlignment));
}

absl::StatusOr<Artifact> Artifact::Verify(std::string_view bytes) {
  ASSIGN_OR_RETURN(const Header header, ReadHeader(bytes));
  uint64_t offset = sizeof(header);
  ASSIGN_OR_RETURN(const std::string_view encoded, ReadPart(bytes, offset, header.manifest_bytes,
                                                            header.manifest_checksum, "manifest"));

  const auto parsed = std::make_shared<Parsed<Manifest>>();
  if (!parsed->Parse(encoded)) return Damaged("its manifest is inconsistent");
  Manifest& manifest = **parsed;
  Artifact artifact;
  artifact.bytes_ = bytes;
  artifact.manifest_ = {parsed, &manifest};
  artifact.first_variant_ = ShareFirstVariant(manifest);
  if (!IsValid(artifact)) return Damaged("its manifest is inconsistent");
  ASSIGN_OR_RETURN(artifact.code_, ReadPart(bytes, offset, manifest.code().bytes(),
                                            manifest.code().checksum(), "code"));
  ASSIGN_OR_RETURN(artifact.weights_, ReadPart(bytes, offset, manifest.weights().bytes(),
                                               manifest.weights().checksum(), "weights"));
  return artifact;
}

void Artifact::DiscardWeights() const {
  if (file_ != nullptr) file_->Discard(weights_);
}

Manifest Artifact::ManifestOf(size_t variant) const {
  Manifest manifest = *manifest_;
  manifest.clear_more_variants();
  format::SetFirstVariant(this->variant(variant), manifest);
  return manifest;
}

absl::StatusOr<size_t> Artifact::FindVariant(
    std::span<const std::vector<int64_t>* const> shapes) const {
  if (std::ssize(shapes) != manifest_->inputs_size()) {
    return absl::InvalidArgumentError(Format("the model has %d input(s), but got %d shape(s)",
                                             manifest_->inputs_size(), shapes.size()));
  }
  auto fits = [](const format::Port& port, const std::vector<int64_t>* shape) {
    return shape == nullptr || SpecOf(port).shape == *shape;
  };
  for (size_t index = 0; index < variant_count(); ++index) {
    const auto& ports = variant(index).inputs();
    if (std::equal(ports.begin(), ports.end(), shapes.begin(), fits)) return index;
  }
  auto append = [](std::string* text, const std::vector<int64_t>* shape) {
    *text += shape ? "[" + absl::StrJoin(*shape, "x") + "]" : "?";
  };
  return absl::InvalidArgumentError(
      Format("no variant has the input shapes %s: compile one that does, or use one of%s",
             absl::StrJoin(shapes, ", ", append), ListVariants()));
}

std::string Artifact::ListVariants() const {
  auto append = [](std::string* text, const format::Port& port) {
    absl::StrAppend(text, port.name(), " ", SpecOf(port).ToString());
  };
  std::string text;
  for (size_t index = 0; index < variant_count(); ++index) {
    const Variant& each = variant(index);
    absl::StrAppend(&text, "\n  ", each.name(), each.name().empty() ? "" : ": ",
                    absl::StrJoin(each.inputs(), ", ", append));
  }
  return text;
}

}  // namespace modelc
