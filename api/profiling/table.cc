#include "api/profiling/table.h"

#include <algorithm>

#include "absl/strings/str_format.h"
#include "api/printable.h"

namespace modelc::api {
namespace {

using Row = ProfileSummary::Row;

constexpr size_t kNodesWidth = 60;

std::string Percent(double part, double whole) {
  return whole > 0 ? absl::StrFormat("%.1f%%", 100 * part / whole) : "";
}

std::string Rate(double amount, double seconds) {
  return amount > 0 && seconds > 0 ? absl::StrFormat("%.1f", amount / seconds) : "";
}

std::string OfRoof(double amount, double seconds, double roof) {
  return amount > 0 && seconds * roof > 0 ? absl::StrFormat("%.0f%%", 100 * amount / seconds / roof)
                                          : "";
}

// The name, and the first result without its layout.
std::string Label(const Row& row) {
  if (row.kernel == nullptr || row.kernel->output_types().empty()) return row.name;
  const std::string& type = row.kernel->output_types(0);
  return row.name + " " + Printable(type.substr(0, type.find('{')));
}

std::string Figures(const ProfileSummary& summary, const Row& row) {
  const Cost& cost = row.cost;
  const double runs = summary.profiler.runs();
  const double seconds = cost.ticks / summary.profiler.ticks_per_second();
  const std::string share = Percent(cost.ticks, summary.total.ticks);
  const SimulatedChip* chip = summary.profiler.chip();
  if (summary.device.emulated) {
    return absl::StrFormat("%11.3f %6s %9.8g", 1e3 * seconds / runs, share, cost.count / runs);
  }
  if (chip == nullptr) {
    return absl::StrFormat(
        "%9.3f %6s %9.8g %8s %7s %7s %7s", 1e3 * seconds / runs, share, cost.count / runs,
        Rate(row.flops / 1e9, seconds), OfRoof(row.flops, seconds, summary.roofs.flops_per_second),
        Rate(row.bytes / 1e9, seconds), OfRoof(row.bytes, seconds, summary.roofs.bytes_per_second));
  }
  return absl::StrFormat(
      "%11.0f %6s %9.0f %8s %7s %7s %7s", cost.ticks / runs, share, cost.count / runs,
      Rate(row.flops / 1e12, seconds), Rate(row.bytes / 1e9, seconds),
      cost.issued_products > 0 ? Percent(MatrixUtilization(*chip, cost), 1) : "",
      Percent(cost.issued_products - cost.useful_products, cost.issued_products));
}

}  // namespace

std::string KernelTable(const ProfileSummary& summary) {
  const Profiler& profiler = summary.profiler;
  int width = 6;
  for (const Row& row : summary.rows) width = std::max<int>(width, Label(row).size());
  std::string text;
  auto add_line = [&](const std::string& figures, const std::string& label,
                      const std::string& nodes) {
    absl::StrAppendFormat(&text, "%s  %-*s%s\n", figures, nodes.empty() ? 0 : width + 2, label,
                          nodes);
  };
  add_line(profiler.chip() ? "     cycles  share  launches  TFLOP/s    GB/s  matrix padding"
           : summary.device.emulated
               ? "emulator ms  share  launches"
               : "       ms  share  launches  GFLOP/s    peak    GB/s  memory",
           "kernel", "nodes");
  for (const Row& row : summary.rows) {
    add_line(Figures(summary, row), Label(row), SomeOf(row.nodes, kNodesWidth));
  }
  if (const SimulatedChip* chip = profiler.chip()) {
    return text + SimulatedTime(*chip, summary.total.ticks / profiler.runs()) + "\n";
  }
  if (summary.device.emulated) return text + kEmulatedNote + "\n";
  absl::StrAppendFormat(&text, "%9.3f in all, the mean of %d runs\n",
                        1e3 * summary.total.ticks / profiler.ticks_per_second() / profiler.runs(),
                        profiler.runs());
  if (summary.roofs.flops_per_second == 0) return text;
  return text + absl::StrFormat(
                    "measured here: a peak of %.0f GFLOP/s, and %.1f GB/s from memory\n",
                    summary.roofs.flops_per_second / 1e9, summary.roofs.bytes_per_second / 1e9);
}

std::string SimulatedTime(const SimulatedChip& chip, int64_t cycles) {
  return absl::StrFormat("%d cycles, %.4g ms on a simulated %s", cycles,
                         1e3 * cycles / chip.clock_hz, Printable(chip.name));
}

}  // namespace modelc::api
