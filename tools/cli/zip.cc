#include "tools/cli/zip.h"

#include <zip.h>

#include <algorithm>
#include <memory>
#include <utility>
#include <vector>

#include "absl/strings/str_format.h"
#include "dialects/limits.h"
#include "llvm/ADT/StringRef.h"
#include "runtime/status_macros.h"

namespace modelc::cli {
namespace {

using Archive = std::unique_ptr<zip_t, decltype(&zip_discard)>;
using EntryReader = std::unique_ptr<zip_file_t, decltype(&zip_fclose)>;

absl::Status Damaged() {
  return absl::InvalidArgumentError("this .npz file is cut short or damaged");
}

absl::Status StatusOf(const zip_error_t* error) {
  const bool is_memory = zip_error_code_zip(error) == ZIP_ER_MEMORY;
  return is_memory ? absl::ResourceExhaustedError("out of memory") : Damaged();
}

// An archive has one end record, but libzip reads the whole directory again for each one that it
// finds near the end of the file. With thousands of them, a small file would take minutes.
bool HasTooManyEndRecords(llvm::StringRef bytes) {
  constexpr size_t kSearchedBytes = 66'000;  // The record, and the longest comment after it.
  constexpr size_t kMostRecords = 16;        // Data may hold their signature by chance.
  return bytes.take_back(kSearchedBytes).count("PK\x05\x06") > kMostRecords;
}

absl::StatusOr<Archive> Open(std::string_view bytes) {
  if (HasTooManyEndRecords(bytes)) return Damaged();
  zip_error_t error;
  zip_error_init(&error);
  zip_source_t* source = zip_source_buffer_create(bytes.data(), bytes.size(), /*freep=*/0, &error);
  if (source == nullptr) return StatusOf(&error);
  Archive archive(zip_open_from_source(source, ZIP_RDONLY, &error), zip_discard);
  if (archive != nullptr) return archive;  // It now owns the source.
  zip_source_free(source);
  return StatusOf(&error);
}

absl::StatusOr<std::vector<zip_stat_t>> ListEntries(zip_t* archive) {
  std::vector<zip_stat_t> entries(zip_get_num_entries(archive, 0));
  for (size_t index = 0; index < entries.size(); ++index) {
    zip_stat_t& entry = entries[index];
    if (zip_stat_index(archive, index, ZIP_FL_ENC_RAW, &entry) != 0) return Damaged();
    if (entry.encryption_method != ZIP_EM_NONE ||
        (entry.comp_method != ZIP_CM_STORE && entry.comp_method != ZIP_CM_DEFLATE)) {
      return absl::InvalidArgumentError(
          "it is encrypted, or not compressed as NumPy does: save it with numpy.savez_compressed");
    }
  }
  return entries;
}

// Entries can share their stored bytes, so reading those counts as well as expanding them.
absl::Status CheckExpansion(const std::vector<zip_stat_t>& entries, uint64_t archive_bytes) {
  const uint64_t most = limits::ExpandedBytes(archive_bytes);
  uint64_t room = most;
  for (const zip_stat_t& entry : entries) {
    const uint64_t bytes_to_handle = std::max(entry.size, entry.comp_size);
    if (bytes_to_handle > room) {
      return absl::InvalidArgumentError(absl::StrFormat(
          "it expands to more than %d MiB, the limit for its size: save it with numpy.savez, "
          "which does not compress",
          most >> 20));
    }
    room -= bytes_to_handle;
  }
  return absl::OkStatus();
}

absl::StatusOr<Mapping> Extract(zip_t* archive, const zip_stat_t& entry) {
  const EntryReader reader(zip_fopen_index(archive, entry.index, 0), zip_fclose);
  if (reader == nullptr) return StatusOf(zip_get_error(archive));
  ASSIGN_OR_RETURN(Mapping contents, Mapping::Allocate(entry.size));
  // libzip compares the checksum only when it is asked for a byte beyond the end.
  char beyond = 0;
  if (std::cmp_not_equal(zip_fread(reader.get(), contents.data(), entry.size), entry.size) ||
      zip_fread(reader.get(), &beyond, 1) != 0) {
    return StatusOf(zip_file_get_error(reader.get()));
  }
  return contents;
}

}  // namespace

absl::Status ReadZip(std::string_view bytes,
                     absl::FunctionRef<absl::Status(const std::string&, Mapping)> take) {
  ASSIGN_OR_RETURN(const Archive archive, Open(bytes));
  ASSIGN_OR_RETURN(const std::vector<zip_stat_t> entries, ListEntries(archive.get()));
  RETURN_IF_ERROR(CheckExpansion(entries, bytes.size()));
  for (const zip_stat_t& entry : entries) {
    ASSIGN_OR_RETURN(Mapping contents, Extract(archive.get(), entry));
    RETURN_IF_ERROR(take(entry.name, std::move(contents)));
  }
  return absl::OkStatus();
}

}  // namespace modelc::cli
