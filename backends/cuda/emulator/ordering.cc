#include "backends/cuda/emulator/ordering.h"

#include <algorithm>
#include <span>

namespace modelc::cuda::emulator {
namespace {

using Times = std::vector<uint64_t>;

uint64_t TimeOf(const Times& times, size_t agent) {
  return agent < times.size() ? times[agent] : 0;
}

void Lengthen(Times& times, size_t size) {
  if (times.size() < size) times.resize(size);
}

void Raise(Times& times, const Times& others) {
  Lengthen(times, others.size());
  for (size_t i = 0; i < others.size(); ++i) times[i] = std::max(times[i], others[i]);
}

}  // namespace

void Clock::Merge(const Clock& other) {
  Raise(heard, other.heard);
  Raise(fenced, other.fenced);
}

Ordering::Ordering(uint32_t warps)
    : agents_(size_t{warps} * kLanes), views_(warps, {View{kAllLanes}}) {}

const Clock& Ordering::ClockOf(uint32_t warp, int lane) const {
  const View* view = views_[warp].data();
  while (!(view->lanes >> lane & 1)) ++view;
  return view->clock;
}

LaneMask Ordering::UnheardLanes(const Event& event, uint32_t warp, int lane) const {
  LaneMask unheard = event.lanes & ~(event.warp == warp ? 1u << lane : 0);
  const Times& heard = ClockOf(warp, lane).heard;
  for (const int other : LanesOf{unheard}) {
    if (event.time < TimeOf(heard, event.warp * kLanes + other)) unheard ^= 1u << other;
  }
  return unheard;
}

bool Ordering::PrecedesInSomeLane(const Event& event, uint32_t warp, int lane) const {
  for (const int other : LanesOf{event.lanes}) {
    if (Precedes({event.time, event.warp, 1u << other}, warp, lane)) return true;
  }
  return false;
}

bool Ordering::IsFenced(const Event& event, uint32_t warp, int lane) const {
  for (const int other : LanesOf{event.lanes}) {
    const size_t agent = event.warp * kLanes + other;
    const bool is_own = event.warp == warp && other == lane;
    if (event.time >= TimeOf(fenced_for_all_, agent) &&
        event.time >= TimeOf(ClockOf(warp, lane).fenced, agent) &&
        (!is_own || event.time >= TimeOf(own_fences_, agent))) {
      return false;
    }
  }
  return true;
}

void Ordering::Release(uint32_t warp, LaneMask lanes, Clock& into) {
  ++now_;
  for (const View& view : views_[warp]) {
    if (view.lanes & lanes) into.Merge(view.clock);
  }
  Lengthen(into.heard, agents_);
  if (!own_fences_.empty()) Lengthen(into.fenced, agents_);
  for (const int lane : LanesOf{lanes}) {
    const size_t thread = warp * kLanes + lane;
    into.heard[thread] = now_;
    if (!own_fences_.empty())
      into.fenced[thread] = std::max(into.fenced[thread], own_fences_[thread]);
  }
}

template <typename Change>
void Ordering::ChangeClocks(uint32_t warp, LaneMask lanes, Change change) {
  std::vector<View>& views = views_[warp];
  for (size_t i = 0, count = views.size(); i < count; ++i) {
    if (!(views[i].lanes & lanes)) continue;
    if (views[i].lanes & ~lanes) views.push_back({views[i].lanes & ~lanes, views[i].clock});
    views[i].lanes &= lanes;
    change(views[i].clock);
  }
  for (size_t i = views.size() - 1; i > 0; --i) {
    View& same = *std::ranges::find(views, views[i].clock, &View::clock);
    if (&same == &views[i]) continue;
    same.lanes |= views[i].lanes;
    views.erase(views.begin() + i);
  }
}

void Ordering::Acquire(uint32_t warp, LaneMask lanes, const Clock& from) {
  ChangeClocks(warp, lanes, [&](Clock& clock) { clock.Merge(from); });
}

Event Ordering::Signal(uint32_t mbarrier, Clock& into) {
  const uint32_t agent = views_.size() * kLanes + mbarrier;
  agents_ = std::max<size_t>(agents_, agent + 1);
  Lengthen(into.heard, agents_);
  const Event event{now_, agent / kLanes, 1u << agent % kLanes};
  into.heard[agent] = ++now_;
  return event;
}

void Ordering::FenceProxies(uint32_t warp, LaneMask lanes) {
  ++now_;
  epoch_has_fences_ = true;
  Lengthen(own_fences_, views_.size() * kLanes);
  for (const int lane : LanesOf{lanes}) own_fences_[warp * kLanes + lane] = now_;
  ChangeClocks(warp, lanes, [&](Clock& clock) {
    Lengthen(clock.fenced, agents_);
    Raise(clock.fenced, clock.heard);
    for (uint64_t& time : clock.fenced) time = std::max(time, epoch_start_);
  });
}

void Ordering::SynchroniseLanes(uint32_t warp, LaneMask lanes) {
  Clock meeting;
  Release(warp, lanes, meeting);
  Acquire(warp, lanes, meeting);
}

void Ordering::SynchroniseBlock() {
  epoch_start_ = ++now_;
  if (!epoch_has_fences_) return;
  epoch_has_fences_ = false;
  Raise(fenced_for_all_, own_fences_);
  for (const std::vector<View>& views : views_) {
    for (const View& view : views) Raise(fenced_for_all_, view.clock.fenced);
  }
  fenced_warps_.resize(views_.size());
  for (size_t warp = 0; warp < views_.size(); ++warp)
    fenced_warps_[warp] =
        std::ranges::min(std::span(fenced_for_all_).subspan(warp * kLanes, kLanes));
}

}  // namespace modelc::cuda::emulator
