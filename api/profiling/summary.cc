#include "api/profiling/summary.h"

#include <algorithm>
#include <filesystem>
#include <set>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "api/printable.h"
#include "runtime/artifact/devices.h"
#include "runtime/liveness.h"

namespace modelc::api {
namespace {

double BufferBytes(const format::Step& step) {
  double bytes = 2.0 * step.copy().source().bytes();
  for (const format::Buffer& buffer : step.launch().buffers()) bytes += buffer.bytes();
  for (const format::Buffer& buffer : step.start().sources()) bytes += buffer.bytes();
  return bytes;
}

// `steps` all launch one kernel, or are of one kind of collective, or neither.
ProfileSummary::Row RowOf(const ProfileSummary& summary, std::span<const int> steps) {
  ProfileSummary::Row row{.name = summary.profiler.chip() ? "copies" : "copies and branches"};
  if (const format::Step& step = summary.manifest.steps(steps[0]); step.has_launch()) {
    row.kernel = &summary.manifest.kernels(step.launch().kernel());
    row.name = Printable(row.kernel->name());
  }
  const format::Collective* collective = CollectiveOf(summary.manifest.steps(steps[0]));
  if (collective) row.name = NameOf(*collective);
  std::set<std::string_view> listed;
  for (const int step : steps) {
    const Cost& cost = summary.profiler.steps()[step];
    row.cost += cost;
    row.bytes += summary.profiler.chip() ? cost.hbm_bytes
                                         : cost.count * BufferBytes(summary.manifest.steps(step));
    for (const std::string& node : summary.steps[step].nodes) {
      if (listed.insert(node).second) row.nodes.push_back(node);
    }
  }
  if (collective) row.cost.count /= 2;  // A start and its finish are one.
  if (row.kernel) row.flops = row.cost.count * row.kernel->flops();
  return row;
}

}  // namespace

ProfileSummary Summarize(const std::string& path, const format::Manifest& manifest,
                         const DeviceTraits& device, const Profiler& profiler) {
  ProfileSummary summary{.model = Printable(std::filesystem::path(path).filename().string()),
                         .manifest = manifest,
                         .device = device,
                         .profiler = profiler,
                         .total = profiler.Total()};
  struct Group {
    std::vector<int> steps;
    int64_t ticks = 0;
  };
  std::vector<Group> groups(manifest.kernels_size() + format::Collective::Kind_ARRAYSIZE + 1);
  const std::vector<uint64_t> live = LiveArenaBytes(manifest);
  for (int index = 0; index < manifest.steps_size(); ++index) {
    const format::Step& step = manifest.steps(index);
    summary.steps.push_back({.live_arena_bytes = live[index]});
    for (const std::string& node :
         step.has_start() ? step.start().nodes() : step.launch().nodes()) {
      summary.steps.back().nodes.push_back(Printable(node));
    }
    if (profiler.steps()[index].count == 0) continue;
    Group& group = step.has_launch() ? groups[step.launch().kernel()]
                   : CollectiveOf(step)
                       ? groups[manifest.kernels_size() + CollectiveOf(step)->kind()]
                       : groups.back();
    group.steps.push_back(index);
    group.ticks += profiler.steps()[index].ticks;
  }
  std::erase_if(groups, [](const Group& group) { return group.steps.empty(); });
  std::ranges::stable_sort(groups, std::greater(), &Group::ticks);
  for (const Group& group : groups) {
    for (const int step : group.steps) summary.steps[step].row = summary.rows.size();
    summary.rows.push_back(RowOf(summary, group.steps));
  }
  if (const SimulatedChip* chip = profiler.chip())
    summary.roofs = {chip->peak_flops, chip->hbm_bytes_per_second};
  return summary;
}

std::string SomeOf(std::span<const std::string> nodes, size_t width) {
  if (nodes.empty()) return "";
  std::string text = nodes[0];
  if (text.size() > width) {
    // A path of scopes ends in its most telling part. The cut must not split a character.
    size_t cut = text.size() - width;
    while (cut < text.size() && (text[cut] & 0xc0) == 0x80) ++cut;
    text.replace(0, cut, "...");
  }
  size_t shown = 1;
  for (; shown < nodes.size() && text.size() + nodes[shown].size() < width; ++shown) {
    absl::StrAppend(&text, ", ", nodes[shown]);
  }
  return shown == nodes.size() ? text : absl::StrCat(text, " and ", nodes.size() - shown, " more");
}

std::string OmissionNote(const Timeline& timeline) {
  if (timeline.omitted_events == 0) return "";
  return absl::StrFormat(
      "The timeline holds %d of the run's %d steps, and leaves out later iterations of loops. The "
      "totals count them all.",
      timeline.events.size(), timeline.events.size() + timeline.omitted_events);
}

}  // namespace modelc::api
