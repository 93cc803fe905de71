#include "tools/cli/linking/c_header.h"

#include <algorithm>
#include <set>
#include <string_view>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"

namespace modelc::cli {
namespace {

using Ports = google::protobuf::RepeatedPtrField<format::Port>;

// The keywords of C and C++, and the macros in lower case that a host may have.
constexpr std::string_view kReserved =
    " alignas alignof and and_eq asm auto bitand bitor bool break case catch char class co_await"
    " co_return co_yield compl complex concept const const_cast consteval constexpr constinit"
    " continue decltype default delete do double dynamic_cast else enum errno explicit export"
    " extern false float for friend goto if imaginary inline int linux long mutable namespace new"
    " noexcept noreturn not not_eq nullptr operator or or_eq private protected public register"
    " reinterpret_cast requires restrict return short signed sizeof static static_assert"
    " static_cast stderr stdin stdout struct switch template this thread_local throw true try"
    " typedef typeid typename typeof typeof_unqual union unix unsigned using virtual void volatile"
    " while xor xor_eq ";

// The name's runs of letters and digits, in lower case, joined by underscores. `kind` goes before
// one that would not start with a letter.
std::string Identifier(const std::string& name, const std::string& kind) {
  std::string words;
  bool gap = false;
  for (const char c : name) {
    if (absl::ascii_isalnum(c)) {
      if (gap && !words.empty()) words += '_';
      words += absl::ascii_tolower(c);
    }
    gap = !absl::ascii_isalnum(c);
  }
  if (words.empty()) return kind;
  return absl::ascii_isalpha(words[0]) ? words : kind + "_" + words;
}

std::string Unique(const std::string& wanted, std::set<std::string>& taken) {
  std::string name = wanted;
  for (int copy = 2; !taken.insert(name).second; ++copy)
    name = absl::StrFormat("%s_%d", wanted, copy);
  return name;
}

std::string FieldName(const std::string& port, const std::string& kind) {
  const std::string name = Identifier(port, kind);
  const bool reserved =
      kReserved.find(" " + name + " ") != std::string_view::npos || name.ends_with("_t");
  return reserved ? kind + "_" + name : name;
}

// Safe inside a comment.
std::string Quoted(const std::string& name) {
  return '"' + absl::StrReplaceAll(absl::CHexEscape(name), {{"*", "\\x2a"}}) + '"';
}

// Types that C lacks are given as their bits.
std::string ElementType(DType real) {
  if (real == DType::kF32) return "float";
  if (real == DType::kF64) return "double";
  const bool is_signed = real >= DType::kI8 && real <= DType::kI64;
  return absl::StrFormat("%sint%d_t", is_signed ? "" : "u", 8 * SizeOf(real));
}

// Safe inside a comment too, though the names of dimensions come from the model.
std::string CommentOn(const format::Port& port) {
  const std::string type = absl::StrReplaceAll(
      absl::CHexEscape(TypeText(port)), {{"*/", "\\x2a/"}, {"/*", "/\\x2a"}, {"??", "?\\?"}});
  return absl::StrCat(Quoted(port.name()), ": ", port.has_shape_from() ? "at most " : "", type,
                      port.has_donated_to() ? ", donated" : "");
}

// A port's members of its struct. Only an open one has a shape there.
struct Field {
  const format::Port& port;
  std::string name, shape;
};

std::vector<Field> FieldsOf(const Ports& ports, const std::string& kind) {
  std::vector<Field> fields;
  std::set<std::string> taken;
  for (const format::Port& port : ports)
    fields.push_back({port, Unique(FieldName(port.name(), kind), taken)});
  for (Field& field : fields) {
    if (IsOpen(field.port)) field.shape = Unique(field.name + "_shape", taken);
  }
  return fields;
}

bool HasOpen(const std::vector<Field>& fields) {
  return std::ranges::any_of(fields, [](const Field& field) { return IsOpen(field.port); });
}

std::string ElementTypeOf(const format::Port& port) {
  return ElementType(SpecOf(port).AsReal().dtype);
}

// The context holds an open output.
std::string BufferOf(const Field& field, const std::string& kind) {
  if (IsOpen(field.port) && kind == "output") return "{NULL, MODELC_HELD}";
  const int64_t factor =
      IsOpen(field.port) ? SizeOf(DType{field.port.dtype()}) : field.port.bytes();
  std::string bytes = absl::StrCat(factor, "u");
  for (int dim = 0; dim < field.port.sizes_size(); ++dim)
    absl::StrAppendFormat(&bytes, " * (size_t)inputs->%s[%d]", field.shape, dim);
  return absl::StrFormat("{(void*)(uintptr_t)%ss->%s, %s}", kind, field.name, bytes);
}

// The pieces of code for a variant's inputs, or for its outputs.
struct Side {
  std::string declarations, parameter, buffers;
  std::string arguments = "NULL, 0";
};

Side DeclareSide(const std::vector<Field>& fields, const std::string& prefix,
                 const std::string& kind) {
  if (fields.empty()) return {};  // C has no empty struct or array.
  std::string counts, members, buffers;
  for (const Field& field : fields) {
    const format::Port& port = field.port;
    absl::StrAppendFormat(&members, "  %s%s* %s; /* %s */\n",
                          kind == "input" || IsOpen(port) ? "const " : "", ElementTypeOf(port),
                          field.name, CommentOn(port));
    absl::StrAppendFormat(&buffers, "      %s,\n", BufferOf(field, kind));
    if (IsOpen(port)) {
      absl::StrAppendFormat(&members, "  int64_t %s[%d];\n", field.shape, port.shape_size());
    } else {
      const std::string name = absl::StrFormat("%s_%s_%s", prefix, kind, field.name);
      absl::StrAppendFormat(&counts, "#define %s_COUNT %d\n", absl::AsciiStrToUpper(name),
                            SpecOf(port).AsReal().count());
    }
  }
  const std::string type = absl::StrFormat("%s_%ss", prefix, kind);
  const bool is_written = kind == "output" && HasOpen(fields);
  return {absl::StrFormat("%s\ntypedef struct %s {\n%s} %s;\n\n", counts, type, members, type),
          absl::StrFormat(",\n    %s%s* %ss", is_written ? "" : "const ", type, kind),
          absl::StrFormat("  const modelc_buffer %s_buffers[] = {\n%s  };\n", kind, buffers),
          absl::StrFormat("%s_buffers, %d", kind, fields.size())};
}

std::string SetShapes(const std::vector<Field>& inputs) {
  std::string text, shapes;
  for (const auto& [port, name, shape] : inputs) {
    std::string sizes = IsOpen(port) ? "inputs->" + shape : "NULL";
    if (!IsOpen(port) && !port.shape().empty()) {
      sizes = name + "_sizes";
      absl::StrAppendFormat(&text, "  const int64_t %s[] = {%s};\n", sizes,
                            absl::StrJoin(port.shape(), ", "));
    }
    absl::StrAppendFormat(&shapes, "      {%d, %s},\n", port.shape_size(), sizes);
  }
  return absl::StrFormat(
      "%s  const modelc_shape shapes[] = {\n%s  };\n"
      "  if (!error) error = modelc_context_set_input_shapes(context, shapes, %d);\n",
      text, shapes, inputs.size());
}

constexpr char kGetOutput[] =
    R"(  if (!error) error = modelc_context_output(context, %d, &shape, &held);
  if (!error) outputs->%s = (const %s*)held.data;
  for (size_t i = 0; !error && i < shape.rank; ++i) outputs->%s[i] = shape.sizes[i];
)";

std::string GetOutputs(const std::vector<Field>& outputs) {
  std::string text = "  modelc_shape shape = {0, NULL};\n  modelc_buffer held = {NULL, 0};\n";
  for (size_t index = 0; index < outputs.size(); ++index) {
    const auto& [port, name, shape] = outputs[index];
    if (IsOpen(port))
      absl::StrAppendFormat(&text, kGetOutput, index, name, ElementTypeOf(port), shape);
  }
  return text;
}

std::string DeclareVariant(const Artifact& artifact, size_t index, const std::string& prefix) {
  const std::vector<Field> input_fields = FieldsOf(artifact.variant(index).inputs(), "input");
  const std::vector<Field> output_fields = FieldsOf(artifact.variant(index).outputs(), "output");
  const Side inputs = DeclareSide(input_fields, prefix, "input");
  const Side outputs = DeclareSide(output_fields, prefix, "output");
  std::string text = inputs.declarations + outputs.declarations;
  absl::StrAppendFormat(
      &text, "static inline modelc_error* %s_run(\n    modelc_context* context%s%s) {\n%s%s",
      prefix, inputs.parameter, outputs.parameter, inputs.buffers, outputs.buffers);
  text += artifact.variant_count() == 1
              ? "  modelc_error* error = NULL;\n"
              : absl::StrFormat(
                    "  modelc_error* error = modelc_context_select_variant(context, %d);\n", index);
  if (HasOpen(input_fields)) text += SetShapes(input_fields);
  absl::StrAppendFormat(&text, "  if (!error) error = modelc_context_run(context, %s, %s);\n",
                        inputs.arguments, outputs.arguments);
  if (HasOpen(output_fields)) text += GetOutputs(output_fields);
  return text + "  return error;\n}\n\n";
}

constexpr char kHeader[] = R"(/* Written by `modelc compile`, for %target%.
 *
 * Link the library that was written with it, and modelc's runtime. Load the model, create a context
 * with modelc_context_create, and give that to a function below that ends in _run. Each pointer is
 * to a row-major array of its port's COUNT elements.
 *
 * A port with open dimensions has a shape in place of a COUNT. Fill in that of an input. The run
 * fills in both the shape and the pointer of an output, whose elements last until the next run. */

#ifndef %guard%
#define %guard%

#include <modelc.h>

#ifdef __cplusplus
extern "C" {
#endif

extern const void* const %symbol%;

/* `options` may be NULL. */
static inline modelc_error* %prefix%_load(
    const modelc_load_options* options, modelc_model** model) {
  return modelc_model_load_in_place(%symbol%, %bytes%u, options, model);
}

%variants%#ifdef __cplusplus
}
#endif

#endif
)";

}  // namespace

CHeader MakeCHeader(const Artifact& artifact, const std::string& name) {
  const std::string prefix = Identifier(name, "model");
  // The artifact's header holds the checksum of the manifest, which holds those of the rest.
  const std::string symbol =
      absl::StrFormat("%s_artifact_%016x", prefix,
                      format::Checksum(artifact.bytes().substr(0, sizeof(format::Header))));
  std::string variants;
  std::set<std::string> taken;
  for (size_t index = 0; index < artifact.variant_count(); ++index) {
    const std::string own = Unique(Identifier(artifact.variant(index).name(), "variant"), taken);
    variants += DeclareVariant(
        artifact, index, artifact.variant_count() > 1 ? absl::StrCat(prefix, "_", own) : prefix);
  }
  const format::Manifest& manifest = artifact.manifest();
  return {
      absl::StrReplaceAll(kHeader, {{"%target%", Quoted(manifest.target() + " " + manifest.arch())},
                                    {"%guard%", absl::AsciiStrToUpper(symbol) + "_H_"},
                                    {"%symbol%", symbol},
                                    {"%prefix%", prefix},
                                    {"%bytes%", std::to_string(artifact.bytes().size())},
                                    {"%variants%", variants}}),
      symbol};
}

}  // namespace modelc::cli
