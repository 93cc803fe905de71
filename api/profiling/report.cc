#include "api/profiling/report.h"

#include "absl/strings/str_replace.h"
#include "api/printable.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/JSON.h"

namespace modelc::api {
namespace {

namespace json = llvm::json;

// clang-format off
constexpr unsigned char kPage[] = {
#embed "api/profiling/page/page.html"
};
constexpr unsigned char kStyle[] = {
#embed "api/profiling/page/style.css"
};
constexpr unsigned char kScript[] = {
#embed "api/profiling/page/common.js" suffix(,)
#embed "api/profiling/page/overview.js" suffix(,)
#embed "api/profiling/page/timeline.js" suffix(,)
#embed "api/profiling/page/roofline.js" suffix(,)
#embed "api/profiling/page/kernels.js"
};
// clang-format on

absl::string_view TextOf(std::span<const unsigned char> file) {
  return {reinterpret_cast<const char*>(file.data()), file.size()};
}

json::Array Texts(const google::protobuf::RepeatedPtrField<std::string>& texts) {
  return json::Array(llvm::map_range(texts, Printable));
}

json::Value ChipJson(const SimulatedChip& chip) {
  json::Array units;
  for (const auto& [name, core, is_matrix] : chip.units) {
    units.push_back(json::Object{{"name", Printable(name)}, {"core", core}, {"matrix", is_matrix}});
  }
  return json::Object{{"name", Printable(chip.name)},
                      {"hbmBytes", chip.hbm_bytes},
                      {"vmemBytes", chip.vmem_bytes},
                      {"units", std::move(units)}};
}

// The figures are those of one run.
json::Value KernelJson(const ProfileSummary::Row& row, const Profiler& profiler) {
  const double runs = profiler.runs();
  const format::Kernel& kernel = row.kernel ? *row.kernel : format::Kernel::default_instance();
  json::Object object{{"name", row.name},
                      {"emitter", Printable(kernel.emitter())},
                      {"ops", Texts(kernel.ops())},
                      {"inputs", Texts(kernel.input_types())},
                      {"outputs", Texts(kernel.output_types())},
                      {"nodes", row.nodes},
                      {"launches", row.cost.count / runs},
                      {"ticks", row.cost.ticks / runs},
                      {"flops", row.flops / runs},
                      {"bytes", row.bytes / runs}};
  if (profiler.chip()) {
    object["busy"] =
        json::Array(llvm::map_range(row.cost.busy, [&](int64_t busy) { return busy / runs; }));
    object["usefulProducts"] = row.cost.useful_products / runs;
    object["issuedProducts"] = row.cost.issued_products / runs;
    object["usefulBytes"] = row.cost.useful_hbm_bytes / runs;
    object["vmemBytes"] = row.cost.vmem_bytes;
  }
  return object;
}

// A donated input counts once, as its output.
uint64_t PortBytes(const format::Manifest& manifest) {
  uint64_t bytes = 0;
  for (const format::Port& port : manifest.inputs()) {
    if (!port.has_donated_to()) bytes += port.bytes();
  }
  for (const format::Port& port : manifest.outputs()) bytes += port.bytes();
  return bytes;
}

json::Value TimelineJson(const Timeline& timeline) {
  json::Array events, transfers, spans;
  for (const auto& [step, begin, end] : timeline.events) events.push_back({step, begin, end});
  for (const auto& [step, begin, end] : timeline.transfers) transfers.push_back({step, begin, end});
  for (const auto& [unit, begin, end, busy] : timeline.spans) {
    spans.push_back({unit, begin, end, busy});
  }
  return json::Object{{"ticks", timeline.ticks},
                      {"note", OmissionNote(timeline)},
                      {"events", std::move(events)},
                      {"transfers", std::move(transfers)},
                      {"spans", std::move(spans)}};
}

json::Value ProfileJson(const ProfileSummary& summary, int threads) {
  const format::Manifest& manifest = summary.manifest;
  const Profiler& profiler = summary.profiler;
  json::Array kernels, steps;
  for (const ProfileSummary::Row& row : summary.rows) kernels.push_back(KernelJson(row, profiler));
  for (const ProfileSummary::Step& step : summary.steps) {
    steps.push_back(json::Object{
        {"kernel", step.row}, {"nodes", step.nodes}, {"arenaBytes", step.live_arena_bytes}});
  }
  return json::Object{
      {"model", summary.model},
      {"arch", Printable(manifest.arch())},
      {"precision", Printable(manifest.precision())},
      {"chip", profiler.chip() ? ChipJson(*profiler.chip()) : nullptr},
      {"gpu",
       summary.device.has_own_memory ? json::Value(Printable(summary.device.name)) : nullptr},
      {"emulatedNote", summary.device.emulated ? kEmulatedNote : ""},
      {"threads", threads},
      {"runs", profiler.runs()},
      {"ticksPerSecond", profiler.ticks_per_second()},
      {"peakFlops", summary.roofs.flops_per_second},
      {"peakBandwidth", summary.roofs.bytes_per_second},
      {"arenaBytes", manifest.arena_bytes()},
      {"weightsBytes", manifest.weights().bytes()},
      {"portBytes", PortBytes(manifest)},
      {"kernels", std::move(kernels)},
      {"steps", std::move(steps)},
      {"timeline", TimelineJson(profiler.timeline())}};
}

}  // namespace

std::string ReportHtml(const ProfileSummary& summary, int threads) {
  std::string data;
  llvm::raw_string_ostream(data) << ProfileJson(summary, threads);
  // Only a "<" can end a script element, and JSON has it only inside strings.
  absl::StrReplaceAll({{"<", "\\u003c"}}, &data);
  return absl::StrReplaceAll(
      TextOf(kPage),
      {{"{{style}}", TextOf(kStyle)}, {"{{script}}", TextOf(kScript)}, {"{{data}}", data}});
}

}  // namespace modelc::api
