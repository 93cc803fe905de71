// The .mcx file, which is little-endian:
//
//   Header | manifest, padding | code, padding | weights, padding
//
// The padding ends each part on a page, so that the file is used as it lies in memory. A checksum
// covers every byte.

#ifndef MODELC_RUNTIME_ARTIFACT_FORMAT_H_
#define MODELC_RUNTIME_ARTIFACT_FORMAT_H_

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "runtime/artifact/manifest.pb.h"
#include "runtime/tensor_spec.h"

namespace modelc::format {

inline constexpr std::string_view kMagic = "\x89MCX\r\n\x1a\n";
// The newest that this release reads. A file has the oldest that can express it: see VersionFor.
inline constexpr uint64_t kVersion = 6;
// The required feature of CUDA code whose kernels take tensor maps. Since version 4.
inline constexpr std::string_view kTensorMapsFeature = "tensor_maps";
// The required feature of CPU code whose kernels have phases.
inline constexpr std::string_view kPhasesFeature = "phases";
// How many counted loops may be nested.
inline constexpr uint32_t kCounters = 32;
// How deeply expressions may be nested.
inline constexpr int kDeepestExpression = 256;
// An open dimension, in a port's shape.
inline constexpr int64_t kOpen = -1;
inline constexpr uint64_t kPageBytes = 4096;
// Of every buffer in the arena and in the weights: a cache line, and the widest vector.
inline constexpr uint64_t kBufferAlignment = 64;

// Every format version begins with this header, so damage is never mistaken for a newer version.
struct Header {
  char magic[8];
  uint64_t version;
  uint64_t file_bytes;
  uint64_t manifest_bytes;
  uint64_t manifest_checksum;  // Including the padding.
  uint64_t header_checksum;    // Of the fields above.
};

constexpr uint64_t AlignUp(uint64_t offset, uint64_t alignment) {
  return (offset + alignment - 1) / alignment * alignment;
}

// XXH3 of the pieces, joined.
uint64_t Checksum(std::span<const std::string_view> pieces);
inline uint64_t Checksum(std::string_view bytes) { return Checksum({&bytes, 1}); }
uint64_t Checksum(const Header& header);

inline bool IsOpen(const Port& port) { return !port.sizes().empty(); }

// Whether the shape has the port's rank and its fixed dimensions.
bool Admits(const Port& port, std::span<const int64_t> shape);

// "f32[1x128]", or "f32[batch, 128]" if it is open.
std::string TypeText(const Port& port);

// Whether the step only keeps track of sizes or memory, and so gives the device nothing to do.
inline bool IsBookkeeping(const Step& step) {
  return step.has_require() || step.has_assign() || step.has_place() || step.has_release() ||
         step.has_move() || step.has_size_output();
}

// For an open port, see RunSizes::SpecOf.
inline TensorSpec SpecOf(const Port& port) {
  return {DType{port.dtype()}, {port.shape().begin(), port.shape().end()}};
}

inline TensorSpec SpecOf(const NamedWeight& weight) {
  return {DType{weight.dtype()}, {weight.shape().begin(), weight.shape().end()}};
}

// Those of the buffer, or of the one that it is a part of.
inline uint64_t WholeBytes(const Buffer& buffer) {
  return buffer.has_part() ? buffer.part().whole_bytes() : buffer.bytes();
}

// The oldest version whose readers understand all of the manifest.
uint64_t VersionFor(const Manifest& manifest);

// How many outputs are the model's own. The rest hold the real shapes of bounded ones.
int OwnOutputCount(const Manifest& manifest);

// The type of a bounded output, given what its `shape_from` holds. Nothing if that does not fit.
std::optional<TensorSpec> RealSpec(const Port& port, std::span<const int64_t> shape);

}  // namespace modelc::format

#endif  // MODELC_RUNTIME_ARTIFACT_FORMAT_H_
