// lld takes only paths. It reads through MemoryBuffer::getFile and writes through
// FileOutputBuffer::create, so the linker's --wrap sends those two calls here.

#include "backends/cpu/codegen/lld_in_memory.h"

#include <mutex>
#include <vector>

#include "lld/Common/Driver.h"
#include "llvm/ADT/ScopeExit.h"
#include "llvm/Support/FileOutputBuffer.h"
#include "llvm/Support/MemoryBuffer.h"

LLD_HAS_DRIVER(elf)

#define MODELC_GET_FILE "_ZN4llvm12MemoryBuffer7getFileERKNS_5TwineEbbbSt8optionalINS_5AlignEE"
#define MODELC_CREATE_OUTPUT "_ZN4llvm16FileOutputBuffer6createENS_9StringRefEmj"

namespace modelc::cpu {
namespace {

// No file can be under it, so nothing else that lld does with these paths has an effect.
constexpr llvm::StringLiteral kFolder = "/dev/null/";

struct Files {
  llvm::ArrayRef<std::string> objects;  // Each is named by its index.
  std::string output;
};

// Of the link that this thread is running. lld is told to start no others.
thread_local Files* files = nullptr;

class Output : public llvm::FileOutputBuffer {
 public:
  Output(llvm::StringRef path, size_t size) : FileOutputBuffer(path), bytes_(size) {}

  uint8_t* getBufferStart() const override { return bytes_.data(); }
  uint8_t* getBufferEnd() const override { return bytes_.data() + bytes_.size(); }
  size_t getBufferSize() const override { return bytes_.size(); }
  llvm::Error commit() override {
    files->output.assign(bytes_.begin(), bytes_.end());
    return llvm::Error::success();
  }

 private:
  mutable std::vector<uint8_t> bytes_;
};

}  // namespace

using InputOrError = llvm::ErrorOr<std::unique_ptr<llvm::MemoryBuffer>>;
using OutputOrError = llvm::Expected<std::unique_ptr<llvm::FileOutputBuffer>>;
using GetFile = InputOrError(const llvm::Twine&, bool, bool, bool, std::optional<llvm::Align>);
using CreateOutput = OutputOrError(llvm::StringRef, size_t, unsigned);

GetFile RealGetFile asm("__real_" MODELC_GET_FILE);
GetFile WrappedGetFile asm("__wrap_" MODELC_GET_FILE);
CreateOutput RealCreateOutput asm("__real_" MODELC_CREATE_OUTPUT);
CreateOutput WrappedCreateOutput asm("__wrap_" MODELC_CREATE_OUTPUT);

InputOrError WrappedGetFile(const llvm::Twine& path, bool is_text, bool needs_null,
                            bool is_volatile, std::optional<llvm::Align> alignment) {
  if (files == nullptr) return RealGetFile(path, is_text, needs_null, is_volatile, alignment);
  const std::string name = path.str();
  return llvm::MemoryBuffer::getMemBuffer(files->objects[std::stoul(name.substr(kFolder.size()))],
                                          name, needs_null);
}

OutputOrError WrappedCreateOutput(llvm::StringRef path, size_t size, unsigned flags) {
  if (files == nullptr) return RealCreateOutput(path, size, flags);
  return std::make_unique<Output>(path, size);
}

llvm::Expected<std::string> RunLld(llvm::ArrayRef<const char*> flags,
                                   llvm::ArrayRef<std::string> objects) {
  const std::string output = kFolder.str() + "image";
  std::vector<std::string> paths;
  paths.reserve(objects.size());
  std::vector<const char*> arguments = {"ld.lld", "--threads=1", "-o", output.c_str()};
  llvm::append_range(arguments, flags);
  for (size_t index = 0; index < objects.size(); ++index) {
    arguments.push_back(paths.emplace_back(kFolder.str() + std::to_string(index)).c_str());
  }

  Files own{.objects = objects};
  files = &own;
  const llvm::scope_exit forget([] { files = nullptr; });
  std::string messages;
  llvm::raw_string_ostream stream(messages);
  static std::mutex lld_has_global_state;
  const std::lock_guard lock(lld_has_global_state);
  if (lld::lldMain(arguments, stream, stream, {{lld::Gnu, &lld::elf::link}}).retCode != 0) {
    return llvm::createStringError(messages);
  }
  return std::move(own.output);
}

}  // namespace modelc::cpu
