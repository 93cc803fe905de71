#include "dialects/graph/size_text.h"

#include "llvm/ADT/StringExtras.h"

namespace modelc {
namespace {

class Parser {
 public:
  explicit Parser(llvm::StringRef text) : rest_(text) {}

  llvm::StringRef rest() const { return rest_; }
  bool ok() const { return ok_; }

  Size Operand() {
    if (Accept("-")) return -Operand();
    if (Accept("(")) return SumBefore(")");
    if (int64_t number = 0; !rest_.consumeInteger(10, number)) return number;
    const llvm::StringRef name =
        rest_.take_while([](char c) { return llvm::isAlnum(c) || c == '_' || c == '.'; });
    rest_ = rest_.drop_front(name.size());
    ok_ = ok_ && !name.empty();
    if (ok_ && Accept("(")) return Call(name);
    Symbol symbol = {name.str()};
    if (name == "batch") symbol.typical = 1;
    if (Accept("#") && rest_.consumeInteger(10, symbol.number)) ok_ = false;
    return Size(symbol);
  }

 private:
  bool Accept(llvm::StringRef token) {
    rest_ = rest_.ltrim(' ');
    return ok_ && rest_.consume_front(token);
  }

  Size Call(llvm::StringRef function) {
    const Size lhs = SumBefore(","), rhs = SumBefore(")");
    if (function == "div") return lhs / rhs;
    if (function == "min") return MinSize(lhs, rhs);
    ok_ = ok_ && function == "max";
    return MaxSize(lhs, rhs);
  }

  Size Product() {
    Size product = Operand();
    while (Accept("*")) product *= Operand();
    return product;
  }

  Size SumBefore(llvm::StringRef end) {
    Size sum = Product();
    while (ok_ && !Accept(end)) {
      const bool subtracts = Accept("-");
      ok_ = subtracts || Accept("+");
      sum += subtracts ? -Product() : Product();
    }
    return sum;
  }

  llvm::StringRef rest_;
  bool ok_ = true;
};

}  // namespace

std::string SpellOutSizes(llvm::StringRef text) {
  std::string spelled;
  while (!text.empty()) {
    const llvm::StringRef other = text.take_until(llvm::isDigit);
    const llvm::StringRef digits = text.drop_front(other.size()).take_while(llvm::isDigit);
    text = text.drop_front(other.size() + digits.size());
    int64_t number = 0;
    const bool is_open = llvm::to_integer(digits, number, 10) && Size::Decode(number).exists();
    spelled += other;
    spelled += is_open ? "$(" + Size::Decode(number).ToString() + ")" : digits.str();
  }
  return spelled;
}

std::string EncodeSizes(llvm::StringRef text) {
  std::string encoded;
  for (size_t start = text.find("$("); start != llvm::StringRef::npos; start = text.find("$(")) {
    encoded += text.take_front(start);
    text = text.drop_front(start + 1);
    Parser parser(text);
    const Size size = parser.Operand();
    encoded += parser.ok() ? std::to_string(size.encoded()) : "$";
    if (parser.ok()) text = parser.rest();
  }
  return encoded + text.str();
}

}  // namespace modelc
