#include "backends/cuda/emulator/lexer.h"

#include <algorithm>
#include <bit>
#include <charconv>
#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"

namespace modelc::cuda::emulator {
namespace {

bool IsWordCharacter(char c) {
  return absl::ascii_isalnum(c) || c == '_' || c == '$' || c == '%' || c == '.';
}

template <typename T, typename... Base>
bool ParseWhole(std::string_view text, T& value, Base... base) {
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value, base...);
  return error == std::errc() && end == text.end();
}

bool ParseLiteral(std::string_view text, Term& term) {
  const char prefix = text.size() > 2 && text[0] == '0' ? absl::ascii_tolower(text[1]) : ' ';
  if (prefix == 'f' || prefix == 'd') {
    term.kind = prefix == 'f' ? Term::kFloat32 : Term::kFloat64;
    return text.size() == (prefix == 'f' ? 10 : 18) && ParseWhole(text.substr(2), term.value, 16);
  }
  if (prefix != 'x' && text.find_first_of(".eE") != std::string_view::npos) {
    double value = 0;
    if (!ParseWhole(text, value)) return false;
    term = {Term::kFloat64, std::bit_cast<uint64_t>(value)};
    return true;
  }
  if (text.ends_with('U')) text.remove_suffix(1);
  if (prefix == 'x' || prefix == 'b')
    return ParseWhole(text.substr(2), term.value, prefix == 'x' ? 16 : 2);
  return ParseWhole(text, term.value, text.starts_with('0') ? 8 : 10);
}

}  // namespace

void Lexer::SkipBlanks() {
  while (position_ < text_.size()) {
    const std::string_view rest = text_.substr(position_);
    size_t length = 1;
    if (rest.starts_with("//")) {
      length = std::min(rest.find('\n'), rest.size());
    } else if (rest.starts_with("/*")) {
      length = std::min(rest.find("*/", 2), rest.size() - 2) + 2;
      line_ += std::count(rest.begin(), rest.begin() + length, '\n');
    } else if (rest[0] == '\n') {
      ++line_;
    } else if (!absl::ascii_isspace(rest[0]) && rest[0] != '\0') {
      return;
    }
    position_ += length;
  }
}

std::string_view Lexer::Next() {
  const std::string_view current = token_;
  SkipBlanks();
  const std::string_view rest = text_.substr(position_);
  size_t length = 0;
  while (length < rest.size()) {
    const bool exponent_sign = length > 1 && (rest[length] == '-' || rest[length] == '+') &&
                               absl::ascii_tolower(rest[length - 1]) == 'e' &&
                               rest.find_first_not_of("0123456789.") == length - 1;
    if (IsWordCharacter(rest[length]) || exponent_sign) {
      ++length;
    } else if (rest.substr(length).starts_with("::")) {
      length += 2;
    } else {
      break;
    }
  }
  if (length == 0 && !rest.empty()) {
    length = rest[0] == '"' ? std::min(rest.find('"', 1), rest.size() - 1) + 1 : 1;
  }
  token_ = rest.substr(0, length);
  position_ += length;
  return current;
}

bool Lexer::Accept(std::string_view token) {
  if (token_ != token) return false;
  Next();
  return true;
}

void Lexer::Expect(std::string_view token) {
  if (!Accept(token)) Malformed(absl::StrCat("'", std::string(token), "'"));
}

std::string_view Lexer::Name() {
  if (token_.starts_with('.')) Unsupported(token_);
  if (done() || !IsWordCharacter(token_[0]) || AtLiteral()) Malformed("a name");
  return Next();
}

bool Lexer::AtLiteral() const {
  return !done() && (token_ == "-" || absl::ascii_isdigit(token_[0]));
}

Term Lexer::Literal() {
  const bool negative = Accept("-");
  Term term;
  if (!ParseLiteral(token_, term)) Malformed("a number");
  Next();
  if (negative && term.kind == Term::kInteger) {
    term.value = -term.value;
  } else if (negative) {
    term.value ^= uint64_t{1} << (term.kind == Term::kFloat32 ? 31 : 63);
  }
  return term;
}

uint64_t Lexer::Integer(uint64_t limit) {
  Term term;
  if (!ParseLiteral(token_, term) || term.kind != Term::kInteger || term.value > limit) {
    Malformed(absl::StrCat("an integer of at most ", limit));
    return 1;
  }
  Next();
  return term.value;
}

void Lexer::SkipLine() {
  for (const int line = line_; !done() && line_ == line;) Next();
}

void Lexer::Malformed(std::string_view expected) {
  Fail(absl::StatusCode::kInvalidArgument,
       absl::StrCat("expected ", std::string(expected), ", but found ",
                    done() ? "the end" : absl::StrCat("'", std::string(token_), "'")));
}

void Lexer::Unsupported(std::string_view what) {
  Fail(absl::StatusCode::kUnimplemented,
       absl::StrCat("the emulator does not know ", std::string(what)));
}

void Lexer::Fail(absl::StatusCode code, std::string_view message) {
  status_.Update(absl::Status(code, absl::StrCat("PTX line ", line_, ": ", std::string(message))));
  position_ = text_.size();
  token_ = text_.substr(position_);
}

}  // namespace modelc::cuda::emulator
