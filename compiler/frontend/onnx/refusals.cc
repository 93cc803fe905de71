#include "compiler/frontend/onnx/refusals.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_format.h"

namespace modelc::onnx {
namespace {

constexpr std::string_view kUnsupported = "modelc does not support ";
constexpr size_t kMostLines = 100;

}  // namespace

void Refusals::Add(const std::string& what, const std::string& message, const std::string& place) {
  const auto [position, is_new] = positions_.try_emplace(what, reasons_.size());
  if (is_new) reasons_.push_back({what, message, place});
  reasons_[position->second].places.insert(place);
}

void Refusals::AddOperator(const std::string& name, const std::string& place) {
  Add("the operator " + name, "", place);
}

void Refusals::Add(const absl::Status& error, const std::string& place) {
  if (error == Listed()) return;
  const std::string message(error.message());
  const size_t start = message.find(kUnsupported);
  Add(start == std::string::npos ? message : message.substr(start + kUnsupported.size()), message,
      place);
}

absl::Status Refusals::Listed() {
  return absl::UnimplementedError("modelc does not support an operator");
}

absl::Status Refusals::ToStatus() const {
  // A reason's own advice follows a colon.
  auto lacks_advice = [](const Reason& reason) { return !absl::StrContains(reason.what, ": "); };
  auto is_operator = [](const Reason& reason) { return reason.message.empty(); };
  if (reasons_.size() == 1 && !is_operator(reasons_[0])) {
    return absl::UnimplementedError(
        reasons_[0].message + (lacks_advice(reasons_[0]) ? ": export the model without that" : ""));
  }
  std::string text = "modelc does not support these parts of the model:";
  for (size_t line = 0; line < std::min(reasons_.size(), kMostLines); ++line) {
    const auto& [what, message, first_place, places] = reasons_[line];
    const size_t advice = std::min(what.find(": "), what.size());
    absl::StrAppend(&text, "\n  ", what.substr(0, advice));
    if (!first_place.empty()) absl::StrAppend(&text, ", at ", first_place);
    if (places.size() > 1) absl::StrAppendFormat(&text, " and %d more", places.size() - 1);
    text += what.substr(advice);
  }
  if (reasons_.size() > kMostLines)
    absl::StrAppendFormat(&text, "\n  and %d others", reasons_.size() - kMostLines);
  if (std::ranges::any_of(reasons_, lacks_advice))
    text += "\nExport the model again with only what docs/models.md lists.";
  if (std::ranges::any_of(reasons_, is_operator))
    text += " An operator can also be given to the model as a local function of listed ones.";
  return absl::UnimplementedError(text);
}

}  // namespace modelc::onnx
