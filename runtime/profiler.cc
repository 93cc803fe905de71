#include "runtime/profiler.h"

#include <algorithm>
#include <utility>

namespace modelc {
namespace {

// Cost and Activity both have these fields.
void AddWork(const auto& work, Cost& sum) {
  sum.busy.resize(std::max(sum.busy.size(), work.busy.size()));
  for (size_t unit = 0; unit < work.busy.size(); ++unit) sum.busy[unit] += work.busy[unit];
  sum.useful_products += work.useful_products;
  sum.issued_products += work.issued_products;
  sum.useful_hbm_bytes += work.useful_hbm_bytes;
  sum.hbm_bytes += work.hbm_bytes;
  sum.vmem_bytes = std::max(sum.vmem_bytes, work.vmem_bytes);
}

}  // namespace

Cost& Cost::operator+=(const Cost& other) {
  count += other.count;
  ticks += other.ticks;
  AddWork(other, *this);
  return *this;
}

double MatrixUtilization(const SimulatedChip& chip, const Cost& cost) {
  double busy = 0, all = 0;
  for (size_t unit = 0; unit < cost.busy.size(); ++unit) {
    if (!chip.units[unit].is_matrix) continue;
    busy += cost.busy[unit];
    all += cost.ticks;
  }
  return all > 0 ? busy / all : 0;
}

Profiler::Profiler(const format::Manifest& manifest, Simulation* simulation, TimelineLimits limits)
    : manifest_(manifest),
      simulation_(simulation),
      limits_(limits),
      steps_(manifest.steps_size()) {}

void Profiler::BeginRun() {
  current_ = {};
  links_free_ = 0;
  seen_.assign(steps_.size(), false);
}

bool Profiler::has_room() const {
  return current_.events.size() < limits_.events && current_.spans.size() < limits_.spans;
}

void Profiler::BeginStep(int step) {
  records_step_ = limits_.events > 0 && (has_room() || !seen_[step]);
  seen_[step] = true;
  if (simulation_) simulation_->set_records_spans(records_step_);
  departure_ = std::max(current_.ticks, links_free_);
  step_start_ = Clock::now();
}

// The links carry one collective at a time, while the cores go on.
int64_t Profiler::Communicate(int index) {
  const format::Step& step = manifest_.steps(index);
  if (step.has_finish())
    return std::max<int64_t>(0,
                             arrivals_[step.finish().transfer().arena_offset()] - current_.ticks);
  links_free_ = departure_ + simulation_->CyclesOf(step.start());
  arrivals_[step.start().transfer().arena_offset()] = links_free_;
  if (records_step_) current_.transfers.push_back({index, departure_, links_free_});
  return 0;
}

void Profiler::EndStep(int step) {
  int64_t ticks = std::chrono::nanoseconds(Clock::now() - step_start_).count();
  Cost& cost = steps_[step];
  const format::Step& taken = manifest_.steps(step);
  if (simulation_ && (taken.has_start() || taken.has_finish())) {
    ticks = Communicate(step);
  } else if (simulation_) {
    // The host does these, which costs the chip nothing.
    if (!taken.has_launch() && !taken.has_copy()) return;
    const Activity& activity = simulation_->last_step();
    ticks = activity.cycles;
    AddWork(activity, cost);
    if (records_step_) AddSpans(activity);
  }
  ++cost.count;
  cost.ticks += ticks;
  if (records_step_) current_.events.push_back({step, current_.ticks, current_.ticks + ticks});
  current_.omitted_events += !records_step_;
  current_.ticks += ticks;
}

void Profiler::EndRun() {
  if (runs_++ == 0 || current_.ticks < fastest_.ticks) fastest_ = std::move(current_);
}

void Profiler::Append(const Profiler& part, int first_step, bool with_timeline) {
  steps_.resize(manifest_.steps_size());
  for (size_t step = 0; step < part.steps_.size(); ++step) {
    steps_[first_step + step] += part.steps_[step];
  }
  const Timeline& timeline = part.timeline();
  const int64_t start = std::exchange(current_.ticks, current_.ticks + timeline.ticks);
  current_.omitted_events += timeline.omitted_events + (with_timeline ? 0 : timeline.events.size());
  if (!with_timeline) return;
  for (const auto& [step, begin, end] : timeline.events) {
    current_.events.push_back({first_step + step, start + begin, start + end});
  }
  for (const auto& [step, begin, end] : timeline.transfers) {
    current_.transfers.push_back({first_step + step, start + begin, start + end});
  }
  for (const auto& [unit, begin, end, busy] : timeline.spans) {
    current_.spans.push_back({unit, start + begin, start + end, busy});
  }
}

// Each unit of each step has an equal share of the limit. With more spans than that, the step is
// cut into as many slots, and the spans that begin in one slot are joined.
void Profiler::AddSpans(const Activity& activity) {
  if (activity.spans.empty()) return;
  const size_t units = chip()->units.size();
  const int64_t share = std::max<int64_t>(1, limits_.spans / (steps_.size() * units));
  std::vector<std::vector<Activity::Span>> by_unit(units);
  for (const Activity::Span& span : activity.spans) by_unit[span.unit].push_back(span);

  for (std::vector<Activity::Span>& spans : by_unit) {
    std::ranges::sort(spans, {}, &Activity::Span::begin);
    const int64_t slot = std::ssize(spans) > share ? activity.cycles / share + 1 : 1;
    std::vector<Activity::Span> joined;
    for (const Activity::Span& span : spans) {
      if (joined.empty() ||
          (span.begin >= joined.back().end && span.begin / slot > joined.back().begin / slot)) {
        joined.push_back(span);
      } else {
        joined.back().end = std::max(joined.back().end, span.end);
        joined.back().busy += span.busy;
      }
    }
    for (const auto& [unit, begin, end, busy] : joined) {
      current_.spans.push_back({unit, current_.ticks + begin, current_.ticks + end, busy});
    }
  }
}

Cost Profiler::Total() const {
  Cost total;
  for (const Cost& cost : steps_) total += cost;
  return total;
}

const Profiler& Slowest(std::span<const Profiler> profilers) {
  return *std::ranges::max_element(profilers, {},
                                   [](const Profiler& each) { return each.timeline().ticks; });
}

}  // namespace modelc
