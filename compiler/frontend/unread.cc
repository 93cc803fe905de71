#include "compiler/frontend/unread.h"

namespace modelc {

void Unread::MarkAttribute(std::string_view name) {
  if (const auto found = attributes_.find(name); found != attributes_.end())
    attributes_.erase(found);
}

std::optional<std::string> Unread::First(std::string_view input_noun) const {
  if (!inputs_.empty())
    return "its " + std::string(input_noun) + " " + std::to_string(*inputs_.begin());
  if (!attributes_.empty()) return "the attribute '" + *attributes_.begin() + "'";
  return std::nullopt;
}

}  // namespace modelc
