#include "api/printable.h"

#include "absl/strings/str_format.h"
#include "llvm/Support/ConvertUTF.h"

namespace modelc::api {
namespace {

bool IsControl(llvm::UTF32 code) {
  return code < 0x20 || (code >= 0x7f && code < 0xa0) || (code >= 0x2028 && code <= 0x202e) ||
         (code >= 0x2066 && code <= 0x2069);
}

}  // namespace

std::string Printable(std::string_view text) {
  std::string result;
  const auto* next = reinterpret_cast<const llvm::UTF8*>(text.data());
  const llvm::UTF8* const end = next + text.size();
  while (next != end) {
    const llvm::UTF8* after = next;
    llvm::UTF32 code = 0;
    if (llvm::convertUTF8Sequence(&after, end, &code, llvm::strictConversion) ==
            llvm::conversionOK &&
        !IsControl(code)) {
      result.append(next, after);
      next = after;
    } else {
      absl::StrAppendFormat(&result, "\\x%02x", *next++);
    }
  }
  return result;
}

}  // namespace modelc::api
