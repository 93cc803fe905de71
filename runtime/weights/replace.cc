#include "runtime/weights/replace.h"

#include <cstring>
#include <map>

#include "runtime/artifact/parsed.h"
#include "runtime/host_device.h"
#include "runtime/status_macros.h"
#include "runtime/text.h"
#include "runtime/weights/packing.h"
#include "runtime/weights/safetensors.h"

namespace modelc {
namespace {

using format::NamedWeight;

struct Replacement {
  const NamedWeight* weight;
  std::string_view elements;
};

// Empty if the tensor can take the weight's place, or need not.
std::string FaultOf(const Safetensor& tensor, const NamedWeight* weight) {
  if (weight == nullptr) return Format("the model has no weight '%s'", tensor.name);
  if (tensor.spec != SpecOf(*weight)) {
    return Format("weight '%s' is %s, but the file gives %s", tensor.name,
                  SpecOf(*weight).ToString(), tensor.spec.ToString());
  }
  if (weight->refusal().empty()) return "";
  if (weight->has_checksum() && weight->checksum() == format::Checksum(tensor.bytes)) return "";
  return Format("weight '%s' cannot be replaced, because %s: compile the model with it instead",
                tensor.name, weight->refusal());
}

absl::Status Refuse(std::span<const std::string> faults) {
  constexpr size_t kMostListed = 20;
  const char* advice = "`modelc inspect` lists the weights";
  if (faults.size() == 1) return absl::InvalidArgumentError(Format("%s (%s)", faults[0], advice));
  std::string text = Format("%d of its tensors do not fit (%s):", faults.size(), advice);
  for (const std::string& fault : faults.first(std::min(faults.size(), kMostListed)))
    text += "\n  " + fault;
  if (faults.size() > kMostListed) text += Format("\n  and %d more", faults.size() - kMostListed);
  return absl::InvalidArgumentError(text);
}

absl::StatusOr<std::vector<Replacement>> Match(const format::Manifest& manifest,
                                               std::string_view file) {
  ASSIGN_OR_RETURN(const std::vector<Safetensor> tensors, ParseSafetensors(file));
  if (manifest.named_weights().empty() && !tensors.empty()) {
    return absl::InvalidArgumentError(
        "the model names no weights: only the initializers that an ONNX model's main graph uses "
        "have names, and an artifact of an earlier release must be compiled again first");
  }
  std::map<std::string_view, const NamedWeight*> by_name;
  for (const NamedWeight& weight : manifest.named_weights()) by_name[weight.name()] = &weight;
  std::vector<Replacement> replacements;
  std::vector<std::string> faults;
  for (const Safetensor& tensor : tensors) {
    const NamedWeight* weight = by_name[tensor.name];
    if (std::string fault = FaultOf(tensor, weight); !fault.empty()) {
      faults.push_back(std::move(fault));
    } else {
      replacements.push_back({weight, tensor.bytes});
    }
  }
  if (!faults.empty()) return Refuse(faults);
  return replacements;
}

// The manifest holds the checksum of the weights, and the header that of the manifest. Neither
// changes its size.
absl::Status RenewChecksums(const Mapping& file, size_t weights_offset) {
  format::Header header{};
  std::memcpy(&header, file.data(), sizeof(header));
  Parsed<format::Manifest> manifest;
  const bool is_parsed = manifest.Parse(file.bytes().substr(sizeof(header), header.manifest_bytes));
  const uint64_t padded = format::AlignUp(manifest->weights().bytes(), format::kPageBytes);
  manifest->mutable_weights()->set_checksum(
      format::Checksum(file.bytes().substr(weights_offset, padded)));
  if (!is_parsed || manifest->ByteSizeLong() != header.manifest_bytes ||
      !manifest->SerializeToArray(file.data() + sizeof(header), header.manifest_bytes)) {
    return absl::DataLossError("the artifact's manifest cannot be rewritten: compile it again");
  }
  const uint64_t end = format::AlignUp(sizeof(header) + header.manifest_bytes, format::kPageBytes);
  header.manifest_checksum = format::Checksum(file.bytes().substr(0, end).substr(sizeof(header)));
  header.header_checksum = format::Checksum(header);
  std::memcpy(file.data(), &header, sizeof(header));
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Artifact> ReplaceWeights(const Artifact& artifact, const std::string& path) {
  ASSIGN_OR_RETURN(const Mapping tensors, Mapping::OfFile(path));
  ASSIGN_OR_RETURN(const std::vector<Replacement> replacements,
                   About(path, Match(artifact.manifest(), tensors.bytes())));
  ASSIGN_OR_RETURN(Mapping file, Mapping::Allocate(artifact.bytes().size()));
  artifact.bytes().copy(file.data(), artifact.bytes().size());
  const size_t offset = artifact.weights().data() - artifact.bytes().data();
  const DefaultFloatEnvironment for_rounding;
  for (const auto& [weight, elements] : replacements) {
    for (const format::WeightPlace& place : weight->places()) {
      RETURN_IF_ERROR(PackWeight(DType{weight->dtype()}, elements, place,
                                 {file.data() + offset, artifact.weights().size()}));
    }
  }
  RETURN_IF_ERROR(RenewChecksums(file, offset));
  return Artifact::FromMapping(std::move(file));
}

}  // namespace modelc
