// Names come from the model's file, so they may hold any bytes.

#ifndef MODELC_API_PRINTABLE_H_
#define MODELC_API_PRINTABLE_H_

#include <string>
#include <string_view>

namespace modelc::api {

// Valid UTF-8 that a terminal only displays. Control characters, marks that break or reorder a
// line, and bytes that are not UTF-8 become escapes such as \x1b.
std::string Printable(std::string_view text);

}  // namespace modelc::api

#endif  // MODELC_API_PRINTABLE_H_
