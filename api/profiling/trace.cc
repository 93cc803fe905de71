#include "api/profiling/trace.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "api/printable.h"
#include "llvm/Support/JSON.h"
#include "runtime/artifact/devices.h"

namespace modelc::api {
namespace {

namespace json = llvm::json;

// Perfetto takes a zero to mean the idle task, and expects threads of all processes to differ.
struct Track {
  int process, thread;
};
constexpr Track kSteps = {1, 1}, kLinks = {1, 1 << 20};

Track TrackOf(const SimulatedChip& chip, int unit) {
  return {2 + chip.units[unit].core, static_cast<int>(2 + chip.units.size()) + unit};
}

class TraceWriter {
 public:
  TraceWriter(const ProfileSummary& summary, json::OStream& out)
      : summary_(summary), profiler_(summary.profiler), out_(out) {}

  void WriteSteps() {
    const std::string note = summary_.device.emulated ? absl::StrCat(" (", kEmulatedNote, ")") : "";
    Describe("process_name", kSteps, json::Object{{"name", summary_.model + note}});
    Describe("thread_name", kSteps, json::Object{{"name", "steps"}});
    std::vector<bool> seen(summary_.steps.size());
    for (const auto& [index, begin, end] : profiler_.timeline().events) {
      const ProfileSummary::Step& step = summary_.steps[index];
      // A loop would repeat a long list thousands of times.
      json::Object args{{"step", index},
                        {"nodes", SomeOf(step.nodes, seen[index] ? 100 : std::string::npos)}};
      seen[index] = true;
      if (profiler_.chip()) args["cycles"] = end - begin;
      Slice(summary_.rows[step.row].name, kSteps, begin, end, std::move(args));
      Count("live arena", begin, step.live_arena_bytes, arena_bytes_);
      if (profiler_.chip()) Count("VMEM", begin, profiler_.steps()[index].vmem_bytes, vmem_bytes_);
    }
    WriteGaps();
  }

  void WriteLinks() {
    const std::vector<Timeline::Event>& transfers = profiler_.timeline().transfers;
    if (!transfers.empty()) Describe("thread_name", kLinks, json::Object{{"name", "links"}});
    for (const auto& [index, begin, end] : transfers) {
      const format::Collective& collective = summary_.manifest.steps(index).start();
      const format::TransferLayout layout(collective);
      Slice(NameOf(collective), kLinks, begin, end,
            json::Object{{"step", index},
                         {"cycles", end - begin},
                         {"chips", collective.group_size()},
                         {"tensors", collective.sources_size()},
                         {"bytes", layout.sent_pieces * layout.piece_bytes}});
    }
  }

  void WriteUnits(const SimulatedChip& chip) {
    std::set<int> cores;
    for (int unit = 0; unit < std::ssize(chip.units); ++unit) {
      const Track track = TrackOf(chip, unit);
      if (const int core = chip.units[unit].core; cores.insert(core).second) {
        Describe("process_name", track, json::Object{{"name", absl::StrCat("core ", core)}});
      }
      Describe("thread_name", track, json::Object{{"name", Printable(chip.units[unit].name)}});
    }
    const std::vector<Timeline::Event>& events = profiler_.timeline().events;
    for (const auto& [unit, begin, end, busy] : profiler_.timeline().spans) {
      const Timeline::Event& event =
          *std::prev(std::ranges::upper_bound(events, begin, {}, &Timeline::Event::begin));
      Slice(summary_.rows[summary_.steps[event.step].row].name, TrackOf(chip, unit), begin, end,
            json::Object{{"cycles", end - begin}, {"busy_cycles", busy}});
    }
  }

 private:
  void WriteGaps() {
    int64_t reached = 0;
    auto cover = [&](int64_t time) {
      if (time > reached) Slice("not recorded", kSteps, reached, time, {});
    };
    for (const Timeline::Event& event : profiler_.timeline().events) {
      cover(event.begin);
      reached = event.end;
    }
    cover(profiler_.timeline().ticks);
  }

  // Viewers count whole nanoseconds. Rounding both ends of a slice keeps it off its neighbours.
  int64_t Nanoseconds(int64_t ticks) const {
    return std::llround(ticks * (1e9 / profiler_.ticks_per_second()));
  }

  void WriteTime(const char* key, int64_t nanoseconds) {
    out_.attributeBegin(key);
    out_.rawValue(absl::StrFormat("%d.%03d", nanoseconds / 1000, nanoseconds % 1000));
    out_.attributeEnd();
  }

  void Write(const char* phase, const std::string& name, Track track, json::Object args,
             llvm::function_ref<void()> write_times) {
    out_.object([&] {
      out_.attribute("ph", phase);
      out_.attribute("name", name);
      out_.attribute("pid", track.process);
      out_.attribute("tid", track.thread);
      write_times();
      out_.attribute("args", std::move(args));
    });
  }

  void Describe(const char* what, Track track, json::Object args) {
    Write("M", what, track, std::move(args), [] {});
  }

  void Slice(const std::string& name, Track track, int64_t begin, int64_t end, json::Object args) {
    Write("X", name, track, std::move(args), [&] {
      WriteTime("ts", Nanoseconds(begin));
      WriteTime("dur", Nanoseconds(end) - Nanoseconds(begin));
    });
  }

  void Count(const char* name, int64_t time, int64_t bytes, int64_t& last) {
    if (std::exchange(last, bytes) == bytes) return;
    Write("C", name, kSteps, json::Object{{"bytes", bytes}},
          [&] { WriteTime("ts", Nanoseconds(time)); });
  }

  const ProfileSummary& summary_;
  const Profiler& profiler_;
  json::OStream& out_;
  int64_t arena_bytes_ = -1, vmem_bytes_ = -1;  // The counters' last values.
};

}  // namespace

std::string TraceJson(const ProfileSummary& summary) {
  std::string text;
  llvm::raw_string_ostream stream(text);
  json::OStream out(stream);
  out.object([&] {
    out.attributeArray("traceEvents", [&] {
      TraceWriter writer(summary, out);
      writer.WriteSteps();
      writer.WriteLinks();
      if (const SimulatedChip* chip = summary.profiler.chip()) writer.WriteUnits(*chip);
    });
    out.attribute("displayTimeUnit", "ns");
  });
  return text + "\n";
}

}  // namespace modelc::api
