// The core's instructions that hand work to the DMA engine and the matrix units.
//
// Their values move at once. Vmem sees to it that no other instruction could tell.

#include <algorithm>
#include <cmath>

#include "backends/tpu/device/core.h"
#include "backends/tpu/device/numbers.h"

namespace modelc::tpu {
namespace {

// An array is fed along lanes, or through its transposer along rows. Anything else has to be
// gathered, which is this many times slower.
constexpr int64_t kGatheredFeed = kSublanes;
constexpr int64_t kTransposerLatency = kLanes;

int64_t RoundUp(int64_t count, int64_t unit) { return (count + unit - 1) / unit * unit; }
bool IsContiguous(int64_t count, const Dim& dim) { return count == 1 || dim.stride() == 1; }

// The rows of a stream: `counts` and `strides` are instructions whose first dimensions give those.
struct Rows {
  int64_t Count(int level) const { return level == 0 ? first_count : counts.dims(level).count(); }
  int levels() const { return counts.dims_size() - 1; }

  int64_t Total() const {
    int64_t total = 1;
    for (int level = 0; level < levels(); ++level) total *= Count(level);
    return total;
  }

  void AddReach(Vmem::Use& use) const {
    for (int level = 0; level < levels(); ++level) {
      const int64_t stride = strides.dims(level).stride();
      (stride < 0 ? use.low : use.high) += (Count(level) - 1) * stride;
    }
  }

  void ForEach(auto visit, int level = 0, int64_t offset = 0) const {
    if (level == levels()) return visit(offset);
    for (int64_t i = 0; i < Count(level); ++i)
      ForEach(visit, level + 1, offset + i * strides.dims(level).stride());
  }

  const Instruction &counts, &strides;
  int64_t first_count;
};

void AddReach(Vmem::Use& use, int64_t count, const Dim& dim) {
  (dim.stride() < 0 ? use.low : use.high) += (count - 1) * dim.stride();
}

// Reads `count` elements as the array sees them.
void Feed(const Instruction& instruction, const char* memory, int64_t offset, int64_t stride,
          int64_t count, float* fed) {
  const auto part = static_cast<Part>(instruction.immediate());
  auto read = [&]<typename T>(const T* elements) {
    if (part == ROUNDED && stride == 1) {
      for (int64_t i = 0; i < count; ++i)
        fed[i] = static_cast<float>(BFloat16::Round(static_cast<float>(elements[offset + i])));
    } else {
      for (int64_t i = 0; i < count; ++i)
        fed[i] = PartOf(static_cast<float>(elements[offset + i * stride]), part);
    }
  };
  switch (DType{instruction.dtype()}) {
      // clang-format off
    case DType::kF16: return read(reinterpret_cast<const Float16*>(memory));
    case DType::kBF16: return read(reinterpret_cast<const BFloat16*>(memory));
    default: return read(reinterpret_cast<const float*>(memory));
      // clang-format on
  }
}

}  // namespace

// Latencies overlap, and transfers take turns.
void Core::QueueDma(const Decoded& decoded, Traffic traffic) {
  const int64_t bytes = traffic.moved * decoded.element_bytes;
  const double begin = std::max(BackgroundStart() + DmaLatency(chip_), free_[kDmaUnit]);
  const double end = free_[kDmaUnit] = begin + bytes / DmaBytesPerCycle(chip_);
  if (bytes > 0) recorder_.Occupy(kDmaUnit, begin, end, end - begin);
  recorder_.activity().hbm_bytes += bytes;
  recorder_.activity().useful_hbm_bytes += traffic.useful * decoded.element_bytes;
  Signal(Integer(decoded, 0), end);
}

bool Core::StartDma(const Decoded& decoded) {
  const Instruction& dma = *decoded.instruction;
  const bool inward = decoded.opcode == DMA_IN;
  char* const memory = vmem_.Begin({&dma, SizeOf(DType{dma.dtype()}), Integer(decoded, 1),
                                    decoded.low, decoded.high, inward, Integer(decoded, 0)});
  if (!memory) return false;
  starts_.clear();
  for (int i = 2; i < dma.operands_size(); ++i) starts_.push_back(Integer(dma.operands(i)));
  QueueDma(decoded, TrafficOf(dma, starts_));
  if (task_.gives_values || (inward && task_.kernel->steering_buffers[dma.buffer()])) {
    MoveWindow(dma, starts_, task_.buffers[dma.buffer()], memory);
  }
  return true;
}

// Each element that is not part of a row costs a whole one, whether or not it is left out.
bool Core::StartIndirectDma(const Decoded& decoded) {
  const Instruction& dma = *decoded.instruction;
  const bool inward = decoded.opcode == DMA_GATHER;
  char* const memory = vmem_.Begin({&dma, decoded.element_bytes, 0, 0,
                                    dma.dims(0).count() * kLanes - 1, inward, Integer(decoded, 0)});
  if (!memory) return false;
  const int64_t rows = dma.dims(0).count(), elements = rows * dma.dims(1).count();
  QueueDma(decoded, {elements, (dma.dims(1).stride() == 1 ? rows : elements) * kLanes});
  if (task_.gives_values || (inward && computes_ && task_.kernel->steering_buffers[dma.buffer()])) {
    MovePlaces(decoded, task_.buffers[dma.buffer()], memory, inward);
  }
  return true;
}

bool Core::StartMatrix(const Decoded& decoded) {
  const int64_t number = Integer(decoded, 0);
  if (number < 0 || number >= chip_.matrix_units())
    return Fail("names a matrix unit that the chip lacks");
  MatrixUnit& unit = matrix_units_[number];
  return decoded.opcode == PUSH     ? Push(decoded, unit)
         : decoded.opcode == STREAM ? Stream(decoded, unit)
                                    : Pop(decoded, unit);
}

bool Core::Push(const Decoded& decoded, MatrixUnit& unit) {
  const Instruction& push = *decoded.instruction;
  const Dim &down = push.dims(0), &across = push.dims(1);
  const int64_t semaphore = Integer(decoded, 1), depth = Integer(decoded, 3),
                columns = Integer(decoded, 4);
  if (depth < 1 || depth > std::min(chip_.array_rows(), down.count()) || columns < 1 ||
      columns > std::min(chip_.array_columns(), across.count())) {
    return Fail("has weights that do not fit the array");
  }
  Vmem::Use use{&push, decoded.element_bytes, Integer(decoded, 2), 0, 0, false, semaphore, true};
  AddReach(use, depth, down);
  AddReach(use, columns, across);
  const char* const memory = vmem_.Begin(use);
  if (!memory) return false;
  const bool is_direct = IsContiguous(columns, across) || IsContiguous(depth, down);
  Signal(semaphore,
         unit.clock.Push(std::ceil(BackgroundStart()), depth * (is_direct ? 1 : kGatheredFeed)));
  unit.depth = depth;
  unit.columns = columns;
  const int64_t pitch = RoundUp(columns, kColumnGroup);
  for (int64_t k = 0; computes_ && k < depth; ++k) {
    Feed(push, memory, k * down.stride(), across.stride(), columns, unit.weights + k * pitch);
    std::fill(unit.weights + k * pitch + columns, unit.weights + (k + 1) * pitch, 0);
  }
  return true;
}

bool Core::Stream(const Decoded& decoded, MatrixUnit& unit) {
  const Instruction& stream = *decoded.instruction;
  const Rows rows{stream, stream, Integer(decoded, 3)};
  const Dim& along = stream.dims(rows.levels());
  if (unit.depth == 0) return Fail("has no weights to multiply by");
  if (unit.stream) return Fail("follows a stream whose sums were not popped");
  if (rows.first_count < 1 || rows.first_count > stream.dims(0).count())
    return Fail("has a count of rows out of range");
  Vmem::Use use{
      &stream, decoded.element_bytes, Integer(decoded, 2), 0, 0, false, Integer(decoded, 1), true};
  rows.AddReach(use);
  AddReach(use, unit.depth, along);
  const char* const memory = vmem_.Begin(use);
  if (!memory) return false;

  // Rows enter a register at a time, so the innermost run of them is rounded up.
  const int64_t run = rows.Count(rows.levels() - 1), total = rows.Total();
  const bool is_transposed = !IsContiguous(unit.depth, along);
  const bool is_direct = !is_transposed || IsContiguous(run, stream.dims(rows.levels() - 1));
  const int64_t entering = total / run * RoundUp(run, kSublanes) * (is_direct ? 1 : kGatheredFeed);
  const ArrayClock::Pass pass = unit.clock.Stream(
      std::ceil(BackgroundStart()) + (is_transposed ? kTransposerLatency : 0), entering);
  recorder_.Occupy(kMatrixUnit + (&unit - matrix_units_.data()), pass.begin, pass.end, entering);
  recorder_.activity().issued_products +=
      1.0 * entering * chip_.array_rows() * chip_.array_columns();
  Signal(use.semaphore, pass.end);
  unit.stream = &stream;
  unit.first_count = rows.first_count;
  unit.streamed_columns = unit.columns;
  unit.drained = pass.drained;
  if (!computes_) return true;

  float* next = streamed_rows_;
  rows.ForEach([&](int64_t offset) {
    Feed(stream, memory, offset, along.stride(), unit.depth,
         std::exchange(next, next + unit.depth));
  });
  MultiplyRows({streamed_rows_, next}, unit.weights, unit.depth,
               RoundUp(unit.columns, kColumnGroup), unit.sums);
  return true;
}

bool Core::Pop(const Decoded& decoded, MatrixUnit& unit) {
  const Instruction& pop = *decoded.instruction;
  if (!unit.stream || unit.stream->dims_size() != pop.dims_size() + 1)
    return Fail("follows no stream of such rows");
  const Rows rows{*std::exchange(unit.stream, nullptr), pop, unit.first_count};
  const int64_t columns = unit.streamed_columns;
  Vmem::Use use{&pop,        sizeof(float), Integer(decoded, 2), 0,
                columns - 1, true,          Integer(decoded, 1), true};
  rows.AddReach(use);
  auto* const memory = reinterpret_cast<float*>(vmem_.Begin(use));
  if (!memory) return false;
  Signal(use.semaphore, unit.drained);
  if (!computes_) return true;

  const bool adds = Integer(decoded, 3) != 0;
  const float* sums = unit.sums;
  rows.ForEach([&](int64_t offset) {
    float* const line = memory + offset;
    for (int64_t n = 0; n < columns; ++n) line[n] = adds ? line[n] + sums[n] : sums[n];
    sums += RoundUp(columns, kColumnGroup);
  });
  return true;
}

}  // namespace modelc::tpu
