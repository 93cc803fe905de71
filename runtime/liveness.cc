#include "runtime/liveness.h"

#include <algorithm>
#include <map>
#include <utility>

namespace modelc {
namespace {

using format::Buffer;
using BufferList = std::vector<const Buffer*>;

class BufferSet {
 public:
  bool Contains(Buffer::PlaceCase place, uint64_t position) const {
    return bytes_.contains({place, position});
  }
  bool ContainsAny(const BufferList& buffers) const {
    return std::ranges::any_of(
        buffers, [&](const Buffer* buffer) { return bytes_.contains(KeyOf(*buffer)); });
  }

  void Insert(const BufferList& buffers) {
    for (const Buffer* buffer : buffers) bytes_.emplace(KeyOf(*buffer), WholeBytes(*buffer));
  }
  void Insert(const BufferSet& other) { bytes_.insert(other.bytes_.begin(), other.bytes_.end()); }
  // Parts are left, since the rest of their buffers keeps its contents.
  void Erase(const BufferList& buffers) {
    for (const Buffer* buffer : buffers) {
      if (!buffer->has_part()) bytes_.erase(KeyOf(*buffer));
    }
  }

  size_t size() const { return bytes_.size(); }
  uint64_t ArenaBytes() const {
    uint64_t sum = 0;
    for (const auto& [key, bytes] : bytes_)
      sum += key.first == Buffer::kArenaOffset || key.first == Buffer::kBlock ? bytes : 0;
    return sum;
  }

 private:
  using Key = std::pair<Buffer::PlaceCase, uint64_t>;

  // All of the places but one read as zero.
  static Key KeyOf(const Buffer& buffer) {
    return {buffer.place_case(), buffer.arena_offset() + buffer.weights_offset() + buffer.input() +
                                     buffer.output() + buffer.block()};
  }

  std::map<Key, uint64_t> bytes_;
};

struct Accesses {
  BufferList reads, writes;
  BufferList steering;  // The reads that can change the time of a run.
  bool steers_itself = false;
};

Accesses AccessesOf(const format::Manifest& manifest, const format::Step& step) {
  Accesses accesses;
  // An empty buffer may have the offset of a live one.
  auto add = [](BufferList& list, const Buffer& buffer) {
    if (buffer.bytes() > 0) list.push_back(&buffer);
  };
  if (step.has_launch()) {
    const format::Kernel& kernel = manifest.kernels(step.launch().kernel());
    const auto& steering = kernel.steering_inputs();
    accesses.steers_itself = std::ranges::any_of(
        steering, [&](int64_t buffer) { return buffer >= kernel.input_types_size(); });
    for (int i = 0; i < step.launch().buffers_size(); ++i) {
      const Buffer& buffer = step.launch().buffers(i);
      add(i < kernel.input_types_size() ? accesses.reads : accesses.writes, buffer);
      if (std::count(steering.begin(), steering.end(), i) > 0) add(accesses.steering, buffer);
    }
  } else if (step.has_copy()) {
    add(accesses.reads, step.copy().source());
    add(accesses.writes, step.copy().destination());
  } else if (step.has_start()) {
    for (const Buffer& source : step.start().sources()) add(accesses.reads, source);
    add(accesses.writes, step.start().transfer());
  } else if (step.has_finish()) {
    add(accesses.reads, step.finish().transfer());
    for (const Buffer& result : step.finish().results()) add(accesses.writes, result);
  } else if (step.has_device_id()) {
    add(accesses.writes, step.device_id());
  } else if (step.has_seed()) {
    add(accesses.writes, step.seed());
  } else {
    add(accesses.reads, step.has_define() ? step.define().source() : step.branch().selector());
    accesses.steering = accesses.reads;
  }
  return accesses;
}

// `transfer(step, accesses, set)` turns the set after a step into the set before it, and must be
// monotone. Its last call for each step is at the fixed point. Returns the set before the run.
BufferSet SolveBackward(const format::Manifest& manifest, auto transfer) {
  std::map<uint32_t, BufferSet> at_target;
  for (const format::Step& step : manifest.steps()) {
    for (uint32_t target : step.branch().targets()) at_target.try_emplace(target);
  }
  for (;;) {
    bool grew = false;
    BufferSet set;
    for (int index = manifest.steps_size() - 1; index >= 0; --index) {
      const format::Step& step = manifest.steps(index);
      if (step.has_branch()) set = {};
      for (uint32_t target : step.branch().targets()) set.Insert(at_target[target]);
      transfer(index, AccessesOf(manifest, step), set);
      const auto known = at_target.find(index);
      if (known == at_target.end() || known->second.size() == set.size()) continue;
      known->second = set;
      grew = true;
    }
    if (!grew) return set;
  }
}

}  // namespace

NeededValues ValuesNeededForTiming(const format::Manifest& manifest) {
  NeededValues needed{.steps = std::vector<bool>(manifest.steps_size())};
  const BufferSet at_start =
      SolveBackward(manifest, [&](int step, const Accesses& accesses, BufferSet& wanted) {
        needed.steps[step] = accesses.steers_itself || wanted.ContainsAny(accesses.writes);
        wanted.Erase(accesses.writes);
        wanted.Insert(needed.steps[step] ? accesses.reads : accesses.steering);
      });
  for (int i = 0; i < manifest.inputs_size(); ++i) {
    const format::Port& port = manifest.inputs(i);
    needed.inputs.push_back(
        at_start.Contains(Buffer::kInput, i) ||
        (port.has_donated_to() && at_start.Contains(Buffer::kOutput, port.donated_to())));
  }
  return needed;
}

std::vector<uint64_t> LiveArenaBytes(const format::Manifest& manifest) {
  std::vector<uint64_t> bytes(manifest.steps_size());
  SolveBackward(manifest, [&](int step, const Accesses& accesses, BufferSet& live) {
    live.Insert(accesses.writes);
    live.Insert(accesses.reads);
    bytes[step] = live.ArenaBytes();
    live.Erase(accesses.writes);
    live.Insert(accesses.reads);
  });
  return bytes;
}

}  // namespace modelc
