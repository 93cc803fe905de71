#include "compiler/codegen/kernel_cache.h"

#include <cstdlib>
#include <optional>

#include "compiler/cache.h"
#include "llvm/Support/MemoryBuffer.h"
#include "mlir/IR/OperationSupport.h"
#include "runtime/atomic_file.h"

namespace modelc {
namespace {

std::string KeyOf(mlir::ModuleOp kernel, std::string_view machine) {
  // The generic form leaves nothing out, and is the quickest to print.
  std::string text;
  llvm::raw_string_ostream stream(text);
  kernel.print(stream, mlir::OpPrintingFlags().printGenericOpForm().useLocalScope());
  const std::string_view pieces[] = {machine, text};
  return Digest(pieces);
}

// An entry is the digest of its code, a line break, and the code. A damaged one gives nothing.
std::optional<std::string> ReadEntry(const std::string& path) {
  const auto file = llvm::MemoryBuffer::getFile(path);
  if (!file) return std::nullopt;
  const auto [digest, code] = (*file)->getBuffer().split('\n');
  return digest == Digest(code) ? std::optional(code.str()) : std::nullopt;
}

void WriteEntry(const std::string& path, std::string_view code) {
  const std::string digest = Digest(code);
  const std::string_view pieces[] = {digest, "\n", code};
  absl::StatusOr<StagedFile> file = StagedFile::Write(path, pieces, /*durable=*/false);
  if (file.ok()) file->Commit().IgnoreError();
}

}  // namespace

mlir::FailureOr<std::string> CompileOnce(
    mlir::ModuleOp kernel, std::string_view machine,
    llvm::function_ref<mlir::FailureOr<std::string>()> compile) {
  const llvm::StringRef folder = std::getenv("MODELC_KERNEL_CACHE");
  if (folder.empty()) return compile();
  const std::string path = folder.str() + "/" + KeyOf(kernel, machine);
  if (std::optional<std::string> code = ReadEntry(path)) return *std::move(code);
  mlir::FailureOr<std::string> code = compile();
  if (succeeded(code)) WriteEntry(path, *code);
  return code;
}

}  // namespace modelc
