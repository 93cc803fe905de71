#include "runtime/run_memory.h"

#include <algorithm>

#include "runtime/status_macros.h"
#include "runtime/text.h"

namespace modelc {
namespace {

size_t MostBlocks(const Artifact& artifact) {
  int blocks = 0;
  for (size_t index = 0; index < artifact.variant_count(); ++index)
    blocks = std::max(blocks, artifact.variant(index).blocks_size());
  return blocks;
}

bool IsRead(const GrowingMemory& memory, Buffers inputs) {
  const modelc_buffer whole = {memory.data(), memory.capacity()};
  return std::ranges::any_of(inputs,
                             [&](const modelc_buffer& input) { return Overlap(input, whole); });
}

absl::Status WithSuffix(const absl::Status& failure, const std::string& suffix) {
  return {failure.code(), absl::StrCat(failure.message(), suffix)};
}

Extent ExtentOf(const modelc_buffer& buffer) {
  return {static_cast<DeviceAddress>(buffer.data), buffer.bytes};
}

}  // namespace

RunMemory::RunMemory(const Model& model, const RunSizes& sizes, WaitForQueue wait)
    : model_(model),
      sizes_(sizes),
      wait_(std::move(wait)),
      planned_(MostBlocks(model.artifact())),
      heap_(model, planned_.size(), wait_),
      blocks_(planned_.size()),
      outputs_(model.manifest().outputs_size()),
      held_(outputs_.size()) {}

absl::Status RunMemory::ReserveArena() {
  const Artifact& artifact = model_.artifact();
  uint64_t bytes = 0;
  for (size_t index = 0; index < artifact.variant_count(); ++index)
    bytes = std::max(bytes, artifact.variant(index).arena_bytes());
  return arena_.Reserve(model_, bytes);
}

absl::Status RunMemory::Reserve(GrowingMemory& memory, uint64_t bytes) {
  if (bytes <= memory.capacity()) return absl::OkStatus();
  RETURN_IF_ERROR(heap_.FreeSpares());
  if (memory.capacity() > 0) RETURN_IF_ERROR(wait_());
  return memory.Reserve(model_, bytes);
}

absl::Status RunMemory::Begin(Buffers inputs, Buffers outputs) {
  inputs_ = inputs;
  given_outputs_ = outputs;
  turns_ = {};
  heap_.Begin();
  const format::Variant& variant = sizes_.variant();
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (!IsHeld(outputs[i]) || !IsRead(held_[i][0], inputs)) continue;
    if (IsRead(held_[i][1], inputs)) {
      return absl::InvalidArgumentError(
          Format("an input is what output '%s' held before the last run, which is no longer valid",
                 variant.outputs(i).name()));
    }
    std::swap(held_[i][0], held_[i][1]);
  }

  const absl::Status reserved = ReservePlanned();
  if (absl::IsResourceExhausted(reserved)) return WithSuffix(reserved, sizes_.WhereInputs());
  RETURN_IF_ERROR(reserved);

  for (int index = 0; index < variant.blocks_size(); ++index) {
    const auto [offset, bytes] = planned_[index];
    blocks_[index] =
        variant.blocks(index).is_late() ? Extent() : Extent{arena_.data() + offset, bytes};
  }
  return absl::OkStatus();
}

absl::Status RunMemory::ReservePlanned() {
  if (!lent_arena_) RETURN_IF_ERROR(Reserve(arena_, sizes_.PlanBlocks(planned_)));
  for (size_t i = 0; i < outputs_.size(); ++i) {
    const format::Port& port = sizes_.variant().outputs(i);
    outputs_[i] = {given_outputs_[i].data, port.is_late() ? 0 : *sizes_.BytesOf(port)};
    if (!IsHeld(given_outputs_[i])) continue;
    RETURN_IF_ERROR(Reserve(held_[i][0], outputs_[i].bytes));
    outputs_[i].data = held_[i][0].data();
  }
  return absl::OkStatus();
}

void RunMemory::Free(Buffers inputs) {
  arena_.Free();
  heap_.Free();
  for (auto& pair : held_) {
    for (GrowingMemory& memory : pair) {
      if (!IsRead(memory, inputs)) memory.Free();
    }
  }
}

Extent RunMemory::PlaceOf(const format::Buffer& buffer) const {
  switch (buffer.place_case()) {
    case format::Buffer::kInput:
      return ExtentOf(inputs_[buffer.input()]);
    case format::Buffer::kOutput:
      return ExtentOf(outputs_[buffer.output()]);
    case format::Buffer::kBlock:
      return blocks_[buffer.block()];
    case format::Buffer::kWeightsOffset: {
      const uint64_t offset = buffer.weights_offset();
      return {weights_ ? weights_->at(offset) : model_.device().weights() + offset,
              model_.manifest().weights().bytes() - offset};
    }
    default:
      return {lent_arena_.value_or(arena_.data()) + buffer.arena_offset(),
              sizes_.variant().arena_bytes() - buffer.arena_offset()};
  }
}

std::optional<uint64_t> RunMemory::OffsetOf(const format::Buffer& buffer) const {
  if (!buffer.has_part()) return 0;
  const format::Part& part = buffer.part();
  if (!part.has_open_offset()) return OffsetInWhole(buffer, turns_);
  std::optional<int64_t> offset = sizes_.Value(part.open_offset());
  for (const format::Part::Stride& stride : part.strides()) {
    std::optional<int64_t> bytes = sizes_.Value(stride.open_bytes());
    if (!offset || !bytes ||
        __builtin_mul_overflow(*bytes, turns_[stride.count().counter()], &*bytes) ||
        __builtin_add_overflow(*offset, *bytes, &*offset)) {
      return std::nullopt;
    }
  }
  return offset;
}

std::optional<Extent> RunMemory::Find(const format::Buffer& buffer) const {
  const Extent place = PlaceOf(buffer);
  const std::optional<uint64_t> offset = OffsetOf(buffer);
  const std::optional<uint64_t> bytes =
      buffer.has_open_bytes() ? sizes_.Count(buffer.open_bytes()) : buffer.bytes();
  if (!offset || !bytes || *offset > place.bytes || *bytes > place.bytes - *offset)
    return std::nullopt;
  return Extent{place.address + *offset, *bytes};
}

absl::StatusOr<Extent> RunMemory::FindOrExplain(const format::Buffer& buffer,
                                                std::string_view node) const {
  if (const std::optional<Extent> found = Find(buffer)) return *found;
  std::vector<uint32_t> involved;
  if (buffer.has_open_bytes()) involved.push_back(buffer.open_bytes());
  if (buffer.has_block()) involved.push_back(sizes_.variant().blocks(buffer.block()).bytes());
  for (const uint32_t size : involved) {
    if (!sizes_.Count(size)) return sizes_.BadCount(node, size);
  }
  return absl::FailedPreconditionError(
      Format("%s%sa tensor is larger than the one that it comes from%s", std::string(node),
             node.empty() ? "" : ": ", sizes_.Where(involved)));
}

absl::Status RunMemory::Place(uint32_t index) {
  const format::Block& block = sizes_.variant().blocks(index);
  const uint32_t size = block.bytes();
  const std::optional<uint64_t> bytes = sizes_.Count(size);
  if (!bytes) return sizes_.BadCount(block.node(), size);
  const absl::StatusOr<DeviceAddress> address = heap_.Place(index, *bytes);
  if (address.ok()) {
    blocks_[index] = {*address, *bytes};
    return absl::OkStatus();
  }
  if (!absl::IsResourceExhausted(address.status())) return address.status();
  const absl::Status refusal = WithSuffix(address.status(), sizes_.Where({&size, 1}));
  return block.node().empty() ? refusal : About(block.node(), refusal);
}

void RunMemory::Release(uint32_t block) {
  heap_.Release(block);
  blocks_[block] = {};
}

void RunMemory::Move(uint32_t source, uint32_t destination) {
  heap_.Move(source, destination);
  blocks_[destination] = std::exchange(blocks_[source], {});
}

absl::Status RunMemory::SizeOutput(uint32_t output) {
  const format::Port& port = sizes_.variant().outputs(output);
  const std::optional<uint64_t> bytes = sizes_.BytesOf(port);
  if (!bytes) return sizes_.BadPort("output", port);
  if (IsHeld(given_outputs_[output])) {
    if (const absl::Status reserved = Reserve(held_[output][0], *bytes); !reserved.ok())
      return absl::IsResourceExhausted(reserved) ? About("output '" + port.name() + "'", reserved)
                                                 : reserved;
    outputs_[output].data = held_[output][0].data();
  } else {
    RETURN_IF_ERROR(CheckRoom(sizes_, port, given_outputs_[output]));
  }
  outputs_[output].bytes = *bytes;
  return absl::OkStatus();
}

}  // namespace modelc
