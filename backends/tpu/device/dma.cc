#include "backends/tpu/device/dma.h"

#include <algorithm>

#include "backends/tpu/chip.h"
#include "backends/tpu/device/numbers.h"

namespace modelc::tpu {
namespace {

// The coordinates of a window that lie inside the tensor.
struct Inside {
  Inside(const Dim& dim, int64_t start) {
    start = std::clamp(start, -dim.count(), dim.size());
    begin = std::max<int64_t>(start, 0);
    end = std::max(std::min(start + dim.count(), dim.size()), begin);
    skipped = begin - start;
  }

  int64_t begin, end;
  int64_t skipped;  // Places of the window before `begin`.
};

int64_t OffsetOf(const Dim& dim, int64_t coordinate) {
  int64_t offset = 0;
  for (const Digit& digit : dim.digits())
    offset += coordinate / digit.divisor() % digit.modulus() * digit.stride();
  return offset;
}

// How many coordinates from this one on lie evenly spaced, and their spacing.
std::pair<int64_t, int64_t> RunFrom(const Dim& dim, int64_t coordinate) {
  int64_t length = dim.size(), stride = 0;
  for (const Digit& digit : dim.digits()) {
    const int64_t period = digit.divisor() == 1 ? digit.modulus() : digit.divisor();
    length = std::min(length, period - coordinate % period);
    if (digit.divisor() == 1) stride += digit.stride();
  }
  return {length, stride};
}

template <typename T>
class Mover {
 public:
  Mover(const Instruction& dma, std::span<const int64_t> starts)
      : dims_(dma.dims()), starts_(starts), inward_(dma.opcode() == DMA_IN) {}

  void Move(int level, T* hbm, T* vmem) const {
    if (level == dims_.size()) return void(inward_ ? *vmem = *hbm : *hbm = *vmem);
    const Dim& dim = dims_[level];
    const Inside inside(dim, starts_[level]);
    if (inward_) {
      for (int64_t i = 0; i < inside.skipped; ++i) Clear(level + 1, vmem + i * dim.stride());
      for (int64_t i = inside.skipped + inside.end - inside.begin; i < dim.count(); ++i)
        Clear(level + 1, vmem + i * dim.stride());
    }
    vmem += inside.skipped * dim.stride();
    for (int64_t at = inside.begin; at < inside.end;) {
      const auto [even, stride] = RunFrom(dim, at);
      const int64_t count = std::min(even, inside.end - at);
      T* first = hbm + OffsetOf(dim, at);
      if (level + 1 == dims_.size() && stride == 1 && dim.stride() == 1) {
        std::copy_n(inward_ ? first : vmem, count, inward_ ? vmem : first);
      } else {
        for (int64_t i = 0; i < count; ++i)
          Move(level + 1, first + i * stride, vmem + i * dim.stride());
      }
      at += count;
      vmem += count * dim.stride();
    }
  }

 private:
  void Clear(int level, T* vmem) const {
    if (level == dims_.size()) return void(*vmem = 0);
    for (int64_t i = 0; i < dims_[level].count(); ++i)
      Clear(level + 1, vmem + i * dims_[level].stride());
  }

  const google::protobuf::RepeatedPtrField<Dim>& dims_;
  std::span<const int64_t> starts_;
  bool inward_;
};

}  // namespace

Traffic TrafficOf(const Instruction& dma, std::span<const int64_t> starts) {
  int64_t useful = 1, run = 1;
  for (int i = 0; i < dma.dims_size(); ++i) {
    const Inside inside(dma.dims(i), starts[i]);
    useful *= inside.end - inside.begin;
  }
  if (useful == 0) return {};
  // A run goes on for as long as some digit's stride is its length.
  for (int64_t before = 0; std::exchange(before, run) != run;) {
    for (int i = 0; i < dma.dims_size(); ++i) {
      const Inside inside(dma.dims(i), starts[i]);
      for (const Digit& digit : dma.dims(i).digits()) {
        if (digit.stride() != run) continue;
        run *=
            std::clamp<int64_t>((inside.end - inside.begin) / digit.divisor(), 1, digit.modulus());
      }
    }
  }
  return {useful, (useful + run - 1) / run * ((run + kLanes - 1) / kLanes * kLanes)};
}

void MoveWindow(const Instruction& dma, std::span<const int64_t> starts, char* hbm, char* vmem) {
  VisitWidth(SizeOf(DType{dma.dtype()}), [&]<typename T>(T) {
    Mover<T>(dma, starts).Move(0, reinterpret_cast<T*>(hbm), reinterpret_cast<T*>(vmem));
  });
}

}  // namespace modelc::tpu
