#include "backends/cuda/device/cuda_queue.h"

#include <algorithm>
#include <array>

#include "absl/cleanup/cleanup.h"
#include "backends/cuda/device/launcher.h"
#include "runtime/artifact/variants.h"
#include "runtime/status_macros.h"
#include "runtime/text.h"

namespace modelc::cuda {
namespace {

constexpr size_t kWordBytes = sizeof(kStatusOk);

// A counted loop's batch is sent at the end of the turn in which it reaches one of these.
constexpr size_t kCommandsToSend = 2048, kParametersToSend = 16 * kCommandsToSend;
constexpr double kSecondsToSend = 0.02;

// For a guess at how long commands take on a large GPU.
constexpr double kBytesPerSecond = 2e12, kFlopsPerSecond = 2e14;

absl::Status CheckSizes(const LoadedKernel& kernel, const KernelCall& call) {
  auto check = [&](uint32_t index, int64_t most, const char* unit) {
    if (call.size(index) <= most) return absl::OkStatus();
    return absl::InvalidArgumentError(Format(
        "its kernel would have %d %s, but on cuda the most is %d", call.size(index), unit, most));
  };
  for (const uint32_t count : kernel.counts)
    RETURN_IF_ERROR(check(count, kMostCount, "elements along one dimension"));
  for (const LoadedEntry& launch : kernel.launches) {
    if (launch.blocks_from) RETURN_IF_ERROR(check(*launch.blocks_from, INT32_MAX, "blocks"));
  }
  return absl::OkStatus();
}

absl::StatusOr<uint32_t> ReadStatus(const Gpu& gpu, DeviceAddress word, StreamHandle stream,
                                    size_t kernel_count) {
  uint32_t status = kStatusOk;
  RETURN_IF_ERROR(gpu.Read(word, &status, kWordBytes, stream));
  if (status == kStatusOk || status - AssertionStatus(0) < kernel_count) return status;
  return absl::InternalError(absl::StrCat("a kernel left ", status, " in the status word"));
}

// Where in its stream a batch that was sent ends, and a copy of the status word from that moment.
// A queue uses its markers again, since freeing a GPU's memory waits for all streams.
struct Marker {
  Owned<EventHandle> event;
  DeviceMemory status_word;
};

class SentBatch : public SentWork {
 public:
  SentBatch(const Gpu& gpu, StreamHandle transfers, std::shared_ptr<const Marker> marker,
            size_t kernel_count, bool may_fail)
      : gpu_(gpu),
        transfers_(transfers),
        marker_(std::move(marker)),
        kernel_count_(kernel_count),
        may_fail_(may_fail) {}

  bool IsFinished() const override {
    const Gpu::Scope scope(gpu_);
    return DriverIsInherited() ||
           gpu_.driver().EventQuery(marker_->event.get()) != Result::kNotReady;
  }

  absl::StatusOr<uint32_t> Wait() const override {
    const Gpu::Scope scope(gpu_);
    RETURN_IF_ERROR(CUDA_CALL(gpu_, EventSynchronize, marker_->event.get()));
    if (!may_fail_) return kStatusOk;
    return ReadStatus(gpu_, marker_->status_word.get(), transfers_, kernel_count_);
  }

 private:
  const Gpu& gpu_;
  StreamHandle transfers_;
  std::shared_ptr<const Marker> marker_;
  size_t kernel_count_;
  bool may_fail_;
};

class CudaQueue : public Queue {
 public:
  CudaQueue(const Gpu& gpu, StreamHandle transfers, const format::Manifest& manifest,
            std::span<const LoadedKernel> kernels)
      : gpu_(gpu), transfers_(transfers), manifest_(manifest), kernels_(kernels), launcher_(gpu) {
    // Each step comes at most once between two waits or ends of turns.
    size_t commands = 0, parameters = 0;
    ForEachStep(manifest, [&](const format::Step& step) {
      const uint32_t kernel = step.launch().kernel();
      commands += step.has_launch() ? kernels[kernel].launches.size() : 1;
      parameters += step.has_launch() ? step.launch().buffers_size() +
                                            manifest.kernels(kernel).open().sizes_size() + 1
                                      : 3;
      counts_turns_ |= step.branch().has_count();
    });
    batch_.commands.reserve(commands + (counts_turns_ ? kCommandsToSend : 0));
    batch_.parameters.reserve(parameters + (counts_turns_ ? kParametersToSend : 0));
  }

  absl::Status Start() {
    ASSIGN_OR_RETURN(own_stream_, gpu_.CreateStream());
    stream_ = own_stream_.get();
    for (Owned<EventHandle>& event : std::span(ends_of_pieces_).first(counts_turns_ ? 2 : 0)) {
      ASSIGN_OR_RETURN(event, gpu_.CreateEvent());
    }
    static constexpr uint32_t kWords[] = {kStatusOk, kStatusOk};
    ASSIGN_OR_RETURN(status_word_, gpu_.Allocate(sizeof(kWords)));
    return gpu_.Write(kWords, status_word_.get(), sizeof(kWords), stream_);
  }

  void UseStream(std::optional<void*> stream) override {
    stream_ = static_cast<StreamHandle>(stream.value_or(own_stream_.get()));
  }

  absl::Status Launch(const KernelCall& call) override {
    const LoadedKernel& kernel = kernels_[call.kernel];
    RETURN_IF_ERROR(CheckSizes(kernel, call));
    for (const LoadedEntry& launch : kernel.launches) {
      if (launch.blocks_from && call.size(*launch.blocks_from) <= 0) continue;
      Command command{.launch = &launch,
                      .starts_early = kernel.starts_early,
                      .first_parameter = batch_.parameters.size(),
                      .parameter_count = call.arguments.size() + 1};
      if (launch.blocks_from) command.blocks_parameter = call.bytes.size() + *launch.blocks_from;
      batch_.commands.push_back(command);
    }
    for (DeviceAddress argument : call.arguments) batch_.parameters.push_back(PointerOf(argument));
    batch_.parameters.push_back(PointerOf(status_word_.get()));
    const format::Kernel& described = manifest_.kernels(call.kernel);
    seconds_ += (described.has_open() ? call.flops : described.flops()) / kFlopsPerSecond;
    for (const uint64_t bytes : call.bytes) seconds_ += bytes / kBytesPerSecond;
    may_fail_ |= !described.assertion().empty();
    return absl::OkStatus();
  }

  void Copy(DeviceAddress source, DeviceAddress destination, size_t bytes) override {
    if (bytes == 0) return;
    seconds_ += 2.0 * bytes / kBytesPerSecond;
    batch_.commands.push_back({.first_parameter = batch_.parameters.size(), .parameter_count = 3});
    batch_.parameters.insert(batch_.parameters.end(),
                             {PointerOf(source), PointerOf(destination), bytes});
  }

  // A long loop goes to the stream in *pieces*. The host stays one piece ahead, so the GPU always
  // has work, and an interrupt has at most two to wait for.
  absl::Status EndTurn() override {
    if (batch_.commands.size() < kCommandsToSend && batch_.parameters.size() < kParametersToSend &&
        seconds_ < kSecondsToSend) {
      return absl::OkStatus();
    }
    const Gpu::Scope scope(gpu_);
    absl::Cleanup give_up = [this] {
      WaitAfterError();
      ForgetBatch();
    };
    RETURN_IF_ERROR(SubmitBatch());
    RETURN_IF_ERROR(CUDA_CALL(gpu_, EventRecord, ends_of_pieces_[pieces_ % 2].get(), stream_));
    if (++pieces_ > 1)
      RETURN_IF_ERROR(CUDA_CALL(gpu_, EventSynchronize, ends_of_pieces_[pieces_ % 2].get()));
    std::move(give_up).Cancel();
    ForgetCommands();
    return absl::OkStatus();
  }

  absl::StatusOr<uint32_t> Finish() override {
    const absl::Cleanup forget = [this] { ForgetBatch(); };
    const Gpu::Scope scope(gpu_);
    absl::Cleanup wait = [this] { WaitAfterError(); };
    RETURN_IF_ERROR(SubmitBatch());
    std::move(wait).Cancel();
    RETURN_IF_ERROR(CUDA_CALL(gpu_, StreamSynchronize, stream_));
    last_sent_ = nullptr;
    if (!may_fail_) return kStatusOk;
    ASSIGN_OR_RETURN(const uint32_t status,
                     ReadStatus(gpu_, status_word_.get(), stream_, kernels_.size()));
    status_may_be_set_ = status != kStatusOk;
    return status;
  }

  absl::StatusOr<std::unique_ptr<SentWork>> Send() override {
    const absl::Cleanup forget = [this] { ForgetBatch(); };
    const Gpu::Scope scope(gpu_);
    ASSIGN_OR_RETURN(const std::shared_ptr<const Marker> marker, UnusedMarker());
    auto sent = std::make_unique<SentBatch>(gpu_, transfers_, marker, kernels_.size(), may_fail_);
    absl::Cleanup wait = [this] { WaitAfterError(); };
    RETURN_IF_ERROR(SubmitBatch());
    if (may_fail_) RETURN_IF_ERROR(CopyWord(status_word_.get(), marker->status_word.get()));
    RETURN_IF_ERROR(CUDA_CALL(gpu_, EventRecord, marker->event.get(), stream_));
    std::move(wait).Cancel();
    last_sent_ = marker;
    return sent;
  }

 private:
  absl::Status SubmitBatch() {
    // Both batches use the arena and the status word, and they may be in different streams.
    if (last_sent_ && pieces_ == 0) {
      RETURN_IF_ERROR(CUDA_CALL(gpu_, StreamWaitEvent, stream_, last_sent_->event.get(), 0));
    }
    if (status_may_be_set_ && pieces_ == 0) {
      RETURN_IF_ERROR(CopyWord(status_word_.get() + kWordBytes, status_word_.get()));
    }
    status_may_be_set_ = may_fail_;
    return launcher_.Submit(batch_, stream_);
  }

  void ForgetCommands() {
    batch_.commands.clear();
    batch_.parameters.clear();
    seconds_ = 0;
  }

  void ForgetBatch() {
    ForgetCommands();
    pieces_ = 0;
    may_fail_ = false;
  }

  // The caller may free what the commands before the error use.
  void WaitAfterError() const {
    if (!DriverIsInherited()) gpu_.driver().StreamSynchronize(stream_);
  }

  absl::Status CopyWord(DeviceAddress source, DeviceAddress destination) const {
    return CUDA_CALL(gpu_, MemcpyDtoDAsync, PointerOf(destination), PointerOf(source), kWordBytes,
                     stream_);
  }

  absl::StatusOr<std::shared_ptr<const Marker>> UnusedMarker() {
    const auto unused = std::ranges::find(markers_, 1, &std::shared_ptr<const Marker>::use_count);
    if (unused != markers_.end()) return *unused;
    auto marker = std::make_shared<Marker>();
    ASSIGN_OR_RETURN(marker->event, gpu_.CreateEvent());
    ASSIGN_OR_RETURN(marker->status_word, gpu_.Allocate(kWordBytes));
    return markers_.emplace_back(std::move(marker));
  }

  const Gpu& gpu_;
  StreamHandle transfers_;
  const format::Manifest& manifest_;
  std::span<const LoadedKernel> kernels_;
  bool counts_turns_ = false;
  Owned<StreamHandle> own_stream_;
  StreamHandle stream_ = nullptr;
  DeviceMemory status_word_;  // The word after it always holds kStatusOk, to reset it from.
  std::vector<std::shared_ptr<const Marker>> markers_;
  std::shared_ptr<const Marker> last_sent_;  // Null once it is known to have finished.
  Launcher launcher_;
  Batch batch_;
  double seconds_ = 0;  // Of the batch's commands.
  int64_t pieces_ = 0;  // Of the batch that have been sent already.
  std::array<Owned<EventHandle>, 2> ends_of_pieces_;
  bool may_fail_ = false;  // Whether the batch asserts. Otherwise the status word is not fetched.
  bool status_may_be_set_ = false;  // By an earlier batch, which failed in whatever way.
};

}  // namespace

absl::StatusOr<std::unique_ptr<Queue>> CreateQueue(const Gpu& gpu, StreamHandle transfers,
                                                   const format::Manifest& manifest,
                                                   std::span<const LoadedKernel> kernels) {
  auto queue = std::make_unique<CudaQueue>(gpu, transfers, manifest, kernels);
  RETURN_IF_ERROR(queue->Start());
  return queue;
}

}  // namespace modelc::cuda
