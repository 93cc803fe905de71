// Of the grammar, this knows only words, strings, comments, brackets, values and aliases. Aliases
// nest without brackets, and can double a type with each line:
//
//   !a1 = tuple<!a0, !a0>
//   !a2 = tuple<!a1, !a1>

#include <vector>

#include "dialects/stablehlo/screening.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringMap.h"

namespace modelc::stablehlo {
namespace {

using llvm::StringRef;
using Complaint = std::optional<std::string>;

constexpr StringRef kOpeners = "([{<", kClosers = ")]}>";

bool IsSigil(char c) { return c == '#' || c == '!' || c == '%'; }
bool IsInWord(char c) { return llvm::isAlnum(c) || c == '_' || c == '$' || c == '.' || c == '?'; }

// Of the token, the comment or the space that `text` starts with.
size_t TokenSize(StringRef text) {
  if (text.starts_with("//")) return text.find_first_of("\r\n");
  if (text.starts_with("->")) return 2;
  if (IsSigil(text[0])) return text.find_if([](char c) { return !IsInWord(c) && c != '-'; }, 1);
  if (IsInWord(text[0])) return text.find_if_not(IsInWord);
  if (text[0] != '"') return 1;
  size_t end = 1;
  while (end < text.size() && text[end] != '"') end += text[end] == '\\' ? 2 : 1;
  return end + 1;
}

class TextScreen {
 public:
  explicit TextScreen(StringRef text) : text_(text) {}

  Complaint Run() {
    for (StringRef rest = text_; !rest.empty();) {
      const StringRef token = rest.take_front(TokenSize(rest));
      rest = rest.drop_front(token.size());
      if (llvm::isSpace(token[0]) || token.starts_with("//")) continue;
      if (const Complaint complaint = Take(token)) return LineOf(token.begin()) + *complaint;
      last_ = token;
    }
    // The parser tells better where a bracket is missing, unless it is missing at the end.
    if (open_.empty() || is_mismatched_) return std::nullopt;
    return LineOf(open_.back()) + "its '" + *open_.back() +
           "' is never closed: is the file cut short?";
  }

 private:
  // With those that it names spelled out.
  struct Alias {
    int64_t depth = 0, bytes = 0;
    bool is_location = false;  // These share their parts, and are never spelled out.
  };

  std::string LineOf(const char* place) const {
    return "line " + std::to_string(1 + std::count(text_.begin(), place, '\n')) + ": ";
  }

  Complaint Take(StringRef token) {
    // The parser recurses on their operators.
    if (token == "<" && (last_ == "affine_map" || last_ == "affine_set"))
      return "StableHLO has no " + last_.str();
    if ((llvm::isDigit(token[0]) || token[0] == '?') && token.count('x') > limits::kRank)
      return "a tensor has more than " + std::to_string(limits::kRank) + " dimensions";
    if (token == "=" && last_.starts_with("%") && ++ops_ > limits::kOps) return TooManyOps();
    if (last_.starts_with("%") && !FollowResults(token))
      return "it uses more results of " + last_.take_front(64).str() + " than it could define";
    if (token.ends_with("_computation")) last_results_.clear();  // Its region has names of its own.
    if (open_.empty()) FollowDefinitions(token);
    if (kOpeners.contains(token[0])) open_.push_back(token.data());
    if (const size_t kind = kClosers.find(token[0]); kind != StringRef::npos) {
      is_mismatched_ |= open_.empty() || *open_.back() != kOpeners[kind];
      if (!open_.empty()) open_.pop_back();
    }

    const Alias named = token[0] == '#' || token[0] == '!' ? aliases_.lookup(token) : Alias();
    const int64_t depth = std::ssize(open_) + named.depth;
    if (depth > limits::kNesting) return TooDeep();
    if (defining_ == nullptr) return std::nullopt;
    defining_->depth = std::max(defining_->depth, depth);
    defining_->is_location |= open_.empty() && token == "loc";
    if (!defining_->is_location) defining_->bytes += token.size() + named.bytes;
    if (defining_->bytes > std::ssize(text_) + limits::kSpelledOutBytes) return TooLongSpelledOut();
    return std::nullopt;
  }

  // For %a#9, the parser makes room for ten results. Each real one takes some bytes to define.
  bool FollowResults(StringRef token) {
    uint32_t number = 0;
    if (!token.consume_front("#") || token.consumeInteger(10, number)) {
      last_results_.erase(last_);  // It may be defined anew.
      return true;
    }
    uint32_t& last = last_results_[last_];
    if (number > last) results_ += number - std::exchange(last, number);
    return results_ <= std::ssize(text_) + limits::kOps;
  }

  // A definition runs up to the first word outside brackets that nothing joins to it.
  void FollowDefinitions(StringRef token) {
    if (token == "=" && (last_.starts_with("#") || last_.starts_with("!"))) {
      defining_ = &aliases_[last_];
    } else if (IsInWord(token[0]) || IsSigil(token[0]) || token[0] == '"') {
      if (!llvm::is_contained({"=", ":", "->", "-", "@"}, last_)) defining_ = nullptr;
    }
  }

  StringRef text_, last_;
  std::vector<const char*> open_;
  bool is_mismatched_ = false;
  int64_t ops_ = 0, results_ = 0;
  llvm::StringMap<uint32_t> last_results_;  // The highest that is used of each value.
  llvm::StringMap<Alias> aliases_;
  Alias* defining_ = nullptr;
};

}  // namespace

std::optional<std::string> ScreenText(StringRef text) { return TextScreen(text).Run(); }

}  // namespace modelc::stablehlo
