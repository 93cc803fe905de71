#include "python/pjrt/bindings.h"

#include "nanobind/stl/string.h"
#include "nanobind/stl/tuple.h"
#include "nanobind/stl/vector.h"
#include "python/pjrt/recording.h"

namespace modelc::pjrt {
namespace {

template <Recording::Format kFormat>
std::string Render(const Recording& recording) {
  absl::StatusOr<std::string> text = recording.Render(kFormat);
  if (!text.ok()) throw nanobind::value_error(std::string(text.status().message()).c_str());
  return *std::move(text);
}

auto Programs(const Recording& recording) {
  std::vector<std::tuple<std::string, int64_t, int64_t>> programs;
  for (const auto& [name, calls, cycles] : recording.programs()) {
    programs.emplace_back(name, calls, cycles);
  }
  return programs;
}

}  // namespace

void BindRecording(nanobind::module_& module) {
  nanobind::class_<Recording>(module, "Recording")
      .def(nanobind::init<>())
      .def("stop", &Recording::Stop)
      .def("programs", Programs)
      .def("clock_hz", &Recording::clock_hz)
      .def("table", Render<Recording::Format::kTable>)
      .def("html", Render<Recording::Format::kHtml>)
      .def("trace", Render<Recording::Format::kTrace>);
}

}  // namespace modelc::pjrt
