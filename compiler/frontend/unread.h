// The rule that an op's inputs and attributes are honoured or refused, and never dropped.
//
// An importer adds all that the model gives an op, and its accessors mark what the expansion asks
// for. Whatever is left afterwards would have had no effect, so the importer refuses the op:
//
//   if (auto part = unread.First("input")) Unsupported(*part);  // "Foo with its input 3"
//
// An expansion therefore asks only for what it honours. If it supports one value of an attribute,
// such as the default, it reads the attribute and refuses the others.

#ifndef MODELC_COMPILER_FRONTEND_UNREAD_H_
#define MODELC_COMPILER_FRONTEND_UNREAD_H_

#include <cstddef>
#include <functional>
#include <optional>
#include <set>
#include <string>
#include <string_view>

namespace modelc {

class Unread {
 public:
  void AddInput(size_t index) { inputs_.insert(index); }
  void AddAttribute(std::string_view name) { attributes_.emplace(name); }

  // These do nothing for an input or an attribute that the op lacks.
  void MarkInput(size_t index) { inputs_.erase(index); }
  void MarkAttribute(std::string_view name);

  // Names one of the parts that are left, as in "its operand 2" or "the attribute 'largest'".
  // `input_noun` is the model format's word for an input.
  std::optional<std::string> First(std::string_view input_noun) const;

 private:
  std::set<size_t> inputs_;
  std::set<std::string, std::less<>> attributes_;
};

}  // namespace modelc

#endif  // MODELC_COMPILER_FRONTEND_UNREAD_H_
