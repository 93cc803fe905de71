#include "tools/cli/sweep_table.h"

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/JSON.h"

namespace modelc::cli {
namespace {

namespace json = llvm::json;

json::Value ChoiceJson(mlir::Attribute value) {
  if (auto flag = mlir::dyn_cast<mlir::BoolAttr>(value)) return flag.getValue();
  if (auto number = mlir::dyn_cast<mlir::IntegerAttr>(value)) return number.getInt();
  if (auto word = mlir::dyn_cast<mlir::StringAttr>(value)) return word.str();
  return json::Array(llvm::map_range(mlir::cast<mlir::ArrayAttr>(value), ChoiceJson));
}

json::Value RowJson(const SweepTable::Row& row) {
  const Candidate& candidate = row.candidate;
  json::Object schedule;
  for (const mlir::NamedAttribute choice : candidate.schedule)
    schedule[choice.getName().str()] = ChoiceJson(choice.getValue());
  json::Object object{{"schedule", std::move(schedule)},
                      {"default", candidate.changed.empty()},
                      {"changed", json::Array(candidate.changed)}};
  if (!candidate.estimate.terms.empty()) {
    object["estimate"] = candidate.estimate.Total();
    object["terms"] =
        json::Array(llvm::map_range(candidate.estimate.terms, [](const auto& term) -> json::Value {
          return json::Object{
              {"name", term.name}, {"constant", term.constant}, {"amount", term.amount}};
        }));
  }
  if (row.seconds) object["ms"] = 1e3 * *row.seconds;
  if (!row.error.empty()) object["error"] = json::fixUTF8(row.error);
  return object;
}

json::Value KernelJson(const SweepTable::Kernel& kernel) {
  const format::Kernel& described = kernel.described;
  return json::Object{{"name", described.name()},
                      {"emitter", described.emitter()},
                      {"ops", json::Array(described.ops())},
                      {"inputs", json::Array(described.input_types())},
                      {"outputs", json::Array(described.output_types())},
                      {"flops", described.flops()},
                      {"launches", kernel.launches},
                      {"complete", kernel.is_complete},
                      {"candidates", json::Array(llvm::map_range(kernel.rows, RowJson))}};
}

auto Reached(const SweepTable& table) {
  return llvm::make_filter_range(table.kernels,
                                 [](const auto& kernel) { return !kernel.rows.empty(); });
}

}  // namespace

std::string Changes(const Candidate& candidate) {
  return absl::StrJoin(candidate.changed, " ", [&](std::string* text, const std::string& name) {
    *text += llvm::formatv("{0}={1}", name, ChoiceJson(candidate.schedule.get(name))).str();
  });
}

std::string SweepTable::Json() const {
  json::Object table{{"target", target},
                     {"arch", json::fixUTF8(arch)},
                     {"precision", precision},
                     {"device", device},
                     {"emulated", is_emulated},
                     {"kernels", json::Array(llvm::map_range(Reached(*this), KernelJson))}};
  return llvm::formatv("{0:1}\n", json::Value(std::move(table)));
}

std::string SweepTable::Summary() const {
  std::string text = absl::StrFormat("%-20s %8s %6s %11s %11s  %s\n", "kernel", "launches", "tried",
                                     "default ms", "fastest ms", "with");
  size_t reached = 0, tried = 0;
  double by_default = 0, at_best = 0;
  for (const Kernel& kernel : Reached(*this)) {
    ++reached;
    tried += kernel.rows.size();
    absl::StrAppendFormat(&text, "%-20s %8d %6d", kernel.described.name(), kernel.launches,
                          kernel.rows.size());
    if (const std::optional<double> seconds = kernel.rows[0].seconds) {
      const Row& fastest = *llvm::min_element(kernel.rows, [](const Row& a, const Row& b) {
        return a.seconds.value_or(INFINITY) < b.seconds.value_or(INFINITY);
      });
      const double least = fastest.seconds.value_or(*seconds);
      const std::string changes = Changes(fastest.candidate);
      absl::StrAppendFormat(&text, " %11.4g %11.4g  %s", 1e3 * *seconds, 1e3 * least,
                            changes.empty() ? "the default" : changes);
      by_default += kernel.launches * *seconds;
      at_best += kernel.launches * least;
    }
    text += '\n';
  }
  absl::StrAppendFormat(&text, "tried %d schedules of %d of the %d kernels", tried, reached,
                        kernels.size());
  if (is_emulated) return text + " on the emulator, so no GPU was timed\n";
  if (reached == 0) return text + '\n';
  return text + absl::StrFormat(" on %s: they take %.4g ms by default, and %.4g ms at best\n",
                                device, 1e3 * by_default, 1e3 * at_best);
}

}  // namespace modelc::cli
