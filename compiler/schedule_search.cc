#include "compiler/schedule_search.h"

#include "compiler/diagnostics.h"
#include "dialects/assertion.h"

namespace modelc {

ScheduleSearch::ScheduleSearch(plan::KernelOp kernel, const Pipeline& passes) : kernel_(kernel) {
  for (const Pass& pass : passes) {
    if (pass.scheduler) scheduler_ = pass.scheduler;
  }
  MODELC_ASSERT(scheduler_ && "every pipeline has ChooseSchedules");
}

std::optional<Candidate> ScheduleSearch::Next() {
  if (origins_.empty()) return Visit(mlir::DictionaryAttr::get(kernel_.getContext()));
  while (Origin* origin = MostPromising()) {
    const mlir::DictionaryAttr pins = origin->pins.front();
    origin->pins.pop_front();
    if (std::optional<Candidate> candidate = Visit(pins)) return candidate;
  }
  return std::nullopt;
}

ScheduleSearch::Origin* ScheduleSearch::MostPromising() {
  if (!origins_[0].pins.empty()) return origins_.data();
  Origin* fastest = nullptr;
  for (Origin& origin : origins_) {
    if (!origin.pins.empty() && (!fastest || origin.seconds < fastest->seconds)) fastest = &origin;
  }
  return fastest;
}

std::optional<Candidate> ScheduleSearch::Visit(mlir::DictionaryAttr pins) {
  if (!visited_.insert(pins).second) return std::nullopt;
  mlir::MLIRContext* context = kernel_.getContext();
  const FirstError unreported(context);
  Chooser chooser(context, pins);
  chooser.KeepDecisions();
  if (failed(scheduler_(kernel_, chooser)) || chooser.Fault() ||
      !listed_.insert(chooser.Schedule()).second) {
    return std::nullopt;
  }

  Candidate candidate{.schedule = chooser.Schedule(), .estimate = chooser.estimate()};
  Origin& origin = origins_.emplace_back();
  llvm::SmallVector<mlir::NamedAttribute> so_far;
  for (const Chooser::Decision& decision : chooser.decisions()) {
    if (!decision.is_best) candidate.changed.push_back(decision.choice.getName().str());
    so_far.push_back(decision.choice);
    for (const mlir::Attribute neighbour : decision.neighbours) {
      so_far.back().setValue(neighbour);
      origin.pins.push_back(mlir::DictionaryAttr::get(context, so_far));
    }
    so_far.back() = decision.choice;
  }
  return candidate;
}

}  // namespace modelc
