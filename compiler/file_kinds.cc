#include "compiler/file_kinds.h"

#include <unistd.h>

#include <algorithm>
#include <span>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "runtime/mapping.h"
#include "runtime/weights/safetensors.h"

namespace modelc {
namespace {

using namespace std::string_view_literals;  // NOLINT(google-build-using-namespace)
using enum FileUse;

// A file's two ends, where its signatures are.
class Sample {
 public:
  explicit Sample(std::string_view bytes)
      : bytes_(bytes), head_(bytes.substr(0, Mapping::kEndBytes)) {
    if (!IsText(bytes)) return;
    const std::string_view text = head_.substr(head_.starts_with("\xef\xbb\xbf") ? 3 : 0);
    text_ = absl::AsciiStrToLower(absl::StripLeadingAsciiWhitespace(std::string(text)));
  }

  std::string_view head() const { return head_; }
  // Without leading space, and in lower case. Empty for a binary file.
  std::string_view text() const { return text_; }
  bool is_blank() const { return head_ == bytes_ && IsText(bytes_) && text_.empty(); }

  bool At(size_t offset, auto... choices) const {
    return (head_.substr(std::min(offset, head_.size())).starts_with(choices) || ...);
  }
  bool Says(auto... choices) const { return (Contains(text_, choices) || ...); }
  // A zip archive lists its entries at its end.
  bool Zips(auto... names) const {
    const std::string_view tail = bytes_.substr(bytes_.size() - head_.size());
    return At(0, "PK\3\4") && ((Contains(head_, names) || Contains(tail, names)) || ...);
  }
  // Whether one of these follows the Protobuf varint at `offset`.
  bool AfterNumber(size_t offset, auto... choices) const {
    while (offset < head_.size() && (head_[offset] & 0x80) != 0) ++offset;
    return At(offset + 1, choices...);
  }
  bool Holds(std::string_view part) const { return Contains(head_, part); }

 private:
  static bool Contains(std::string_view whole, std::string_view part) {
    return whole.find(part) != std::string_view::npos;
  }

  std::string_view bytes_, head_;
  std::string text_;
};

struct Kind {
  const char* name;
  bool (*matches)(const Sample&);
  // What to do with it. If there is no advice for an input, that for a model serves. Complaint
  // replaces the words that start with $ by the caller's options.
  const char *advice = "", *input_advice = nullptr;
  std::optional<FileUse> suits;
};

constexpr char kDownload[] = "download the file itself, from its raw link";
constexpr char kUnpack[] = "unpack it first";
constexpr char kAsInput[] = "give it with $input";
constexpr char kAsModel[] = "give it as the model";
constexpr char kFromTorch[] =
    "load it in PyTorch and export it with torch.onnx.export, or give the module to modelc.compile";
constexpr char kSaveArrays[] = "load it in Python, and save the arrays with numpy.savez";
constexpr char kFromKeras[] = "load it in Keras, and call model.export(PATH, format=\"onnx\")";

constexpr Kind kSavedModel = {
    "a TensorFlow SavedModel",
    [](const Sample& s) {
      return (s.At(0, "\x08\x01\x12") && s.AfterNumber(3, "\x0a", "\x12")) ||
             s.Zips("saved_model.pb") || s.text().starts_with("saved_model_schema_version");
    },
    "export it with `python -m tf2onnx.convert --saved-model FOLDER --output model.onnx`"};

constexpr Kind kStandIns[] = {
    {"a Git LFS pointer",
     [](const Sample& s) { return s.text().starts_with("version https://git-lfs"); },
     "fetch the real file with `git lfs pull`"},
    {"a git-annex pointer", [](const Sample& s) { return s.text().starts_with("/annex/objects/"); },
     "fetch the real file with `git annex get`"},
    {"an HTML page",
     [](const Sample& s) {
       return s.text().starts_with('<') && s.Says("<!doctype html", "<html", "<head", "<body");
     },
     kDownload},
};

// The first that matches counts, so weak signatures come last.
constexpr Kind kKinds[] = {
    {"a modelc artifact", [](const Sample& s) { return s.At(0, "\x89MCX"); }, kAsModel, nullptr,
     kArtifact},
    {"a NumPy array", [](const Sample& s) { return s.At(0, "\x93NUMPY"); }, kAsInput, nullptr,
     kInput},
    {"a safetensors file, which has tensors and no graph",
     [](const Sample& s) { return IsSafetensors(s.head()); },
     "export the model that they belong to, as ONNX or StableHLO", nullptr, kInput},
    {"MLIR bytecode", [](const Sample& s) { return s.At(0, "ML\xefR"); }, kAsModel, nullptr,
     kModel},

    {"a PyTorch file",
     [](const Sample& s) {
       return s.Zips("/data.pkl", "/archive_format", "serialized_exported_program");
     },
     kFromTorch, kSaveArrays},
    {"a Keras file", [](const Sample& s) { return s.Zips("model.weights.h5"); }, kFromKeras},
    kSavedModel,
    {"a NumPy archive", [](const Sample& s) { return s.Zips(".npy"); }, kAsInput, nullptr, kInput},
    {"a piece of a zip archive", [](const Sample& s) { return s.Zips("") && !s.Zips("PK\5\6"); },
     "was its download or its copy cut short?"},
    {"a zip archive", [](const Sample& s) { return s.Zips(""); }, kUnpack},
    {"a Python pickle, as PyTorch saves",
     [](const Sample& s) { return s.At(0, "\x80\2", "\x80\3", "\x80\4", "\x80\5"); }, kFromTorch,
     kSaveArrays},
    {"an HDF5 file, as Keras saves", [](const Sample& s) { return s.At(0, "\x89HDF"); }, kFromKeras,
     kSaveArrays},
    {"a GGUF file", [](const Sample& s) { return s.At(0, "GGUF"); },
     "export the original model as ONNX"},
    {"a gzip file", [](const Sample& s) { return s.At(0, "\x1f\x8b"); }, kUnpack},
    {"a compressed file",
     [](const Sample& s) { return s.At(0, "BZh", "\3757zXZ", "\x28\xb5\x2f\xfd", "7z\xbc\xaf"); },
     kUnpack},
    {"an image", [](const Sample& s) { return s.At(0, "\x89PNG", "\xff\xd8\xff", "GIF8"); },
     "decode it, and save the pixels that the model expects with numpy.save"},

    {"an ONNX tensor",
     [](const Sample& s) { return s.At(0, "\x08") && s.AfterNumber(1, "\x08", "\x10"); }, kAsInput,
     nullptr, kInput},
    {"an ONNX model",
     [](const Sample& s) {
       return s.At(0, "\x08") && s.At(2, "\x12", "\x1a", "\x22", "\x28", "\x32", "\x3a");
     },
     kAsModel, nullptr, kModel},
    {"a TensorFlow Lite model", [](const Sample& s) { return s.At(4, "TFL3"); },
     "convert it with `python -m tf2onnx.convert --tflite FILE --output model.onnx`"},
    {"a model in ONNX Runtime's own format", [](const Sample& s) { return s.At(4, "ORTM"); },
     "give the .onnx file that it was made from"},
    {"a TensorFlow graph",
     [](const Sample& s) {
       return s.At(0, "\x0a") && (s.Holds("\x12\x0bPlaceholder") || s.Holds("\x12\5Const"));
     },
     "convert it with `python -m tf2onnx.convert --graphdef FILE`"},
    {"a tar archive", [](const Sample& s) { return s.At(257, "ustar"); }, kUnpack},

    {"XML", [](const Sample& s) { return s.text().starts_with("<?xml"); },
     "if it is a server's error, download the file again"},
    {"JSON", [](const Sample& s) { return s.text().starts_with('{') && s.Says("\":"); },
     "if it is a server's error, download the file again"},
    {"XLA's HLO", [](const Sample& s) { return s.text().starts_with("hlomodule"); },
     "export StableHLO instead, with jax.export"},
    {"ONNX in a text form", [](const Sample& s) { return s.Says("ir_version:"); },
     "save it in binary form, with onnx.save(model, \"model.onnx\")"},
    {"MLIR text", [](const Sample& s) { return s.Says("func.func"); }, kAsModel, nullptr, kModel},
    {"a chip file", [](const Sample& s) { return s.Says("clock_mhz"); }, "give it with $tpu $arch",
     nullptr, kChip},
    {"text in UTF-16 or UTF-32",
     [](const Sample& s) {
       return s.At(0, "\xff\xfe", "\xfe\xff") || s.Holds("f\0u\0n\0c\0"sv) || s.Holds(":\0 \0"sv);
     },
     "save it as UTF-8"},
    {"a run of zeros",
     [](const Sample& s) { return s.head().find_first_not_of('\0') == std::string_view::npos; },
     "was its download or its copy cut short?"},
};

// By FileUse.
constexpr const char* kWanted[] = {"a model", "an input", "a chip file", "a modelc artifact",
                                   "a checkpoint"};

const Kind* Find(std::span<const Kind> kinds, const Sample& sample) {
  const auto found =
      std::ranges::find_if(kinds, [&](const Kind& kind) { return kind.matches(sample); });
  return found == kinds.end() ? nullptr : &*found;
}

std::string Complaint(const Kind& kind, FileUse use, Spelling spelling) {
  const char* advice = use == kInput && kind.input_advice ? kind.input_advice : kind.advice;
  if (use == kArtifact && kind.suits == kModel) advice = "compile it with `modelc compile`";
  const std::string spelled =
      absl::StrReplaceAll(advice, {{"$input", Spell(spelling, Option::kInput)},
                                   {"$tpu", Spell(spelling, Option::kTarget, "tpu")},
                                   {"$arch", Spell(spelling, Option::kArch)}});
  return absl::StrCat("this is not ", kWanted[static_cast<int>(use)], ", but ", kind.name, ": ",
                      spelled);
}

}  // namespace

bool IsText(std::string_view bytes) {
  constexpr size_t kSampleBytes = 64;
  return std::ranges::none_of(bytes.substr(0, kSampleBytes), [](unsigned char byte) {
    return byte < ' ' && !absl::ascii_isspace(byte);
  });
}

// It starts with the 64-bit length of a JSON object.
std::optional<std::string> WrongFile(std::string_view bytes, FileUse use, Spelling spelling) {
  const Sample sample(bytes);
  if (sample.is_blank())
    return absl::StrCat("the file is empty, where ", kWanted[static_cast<int>(use)], " should be");
  if (use == kCheckpoint && IsSafetensors(bytes)) return std::nullopt;
  const Kind* kind = Find(kStandIns, sample);
  if (kind == nullptr) kind = Find(kKinds, sample);
  if (kind == nullptr || kind->suits == use) return std::nullopt;
  return Complaint(*kind, use, spelling);
}

std::optional<std::string> WrongFolder(const std::string& path) {
  for (const char* file : {"/saved_model.pb", "/saved_model.pbtxt"}) {
    if (access((path + file).c_str(), F_OK) == 0)
      return Complaint(kSavedModel, kModel, Spelling::kFlags);
  }
  return std::nullopt;
}

std::optional<std::string> StandIn(std::string_view bytes) {
  const Kind* kind = Find(kStandIns, Sample(bytes));
  return kind ? std::optional(absl::StrCat(kind->name, ": ", kind->advice)) : std::nullopt;
}

}  // namespace modelc
