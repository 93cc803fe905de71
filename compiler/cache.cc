#include "compiler/cache.h"

#include <elf.h>
#include <fcntl.h>
#include <link.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <optional>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_format.h"
#include "compiler/target.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/BLAKE3.h"
#include "llvm/TargetParser/Host.h"
#include "runtime/atomic_file.h"
#include "runtime/status_macros.h"

namespace modelc {
namespace {

namespace fs = std::filesystem;

// What each digest in an entry's name stands for.
constexpr const char* kParts[] = {"program", "set of shapes or options", "target", "CPU",
                                  "build of modelc"};
constexpr size_t kDigits = 32, kLongestName = 48;
// Holds the total size of the entries, so that storing one need not list them all.
constexpr char kLedger[] = "modelc-cache.size";

std::string_view Variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

// The linker's hash of the file that holds this code, or else the code itself.
std::string BuildDigest() {
  std::string digest;
  auto visit = [](dl_phdr_info* file, size_t, void* result) {
    const std::span segments(file->dlpi_phdr, file->dlpi_phnum);
    auto memory = [&](const Elf64_Phdr& segment) {
      // NOLINTNEXTLINE(performance-no-int-to-ptr): the loader gives addresses as numbers.
      return std::string_view(reinterpret_cast<const char*>(file->dlpi_addr + segment.p_vaddr),
                              segment.p_filesz);
    };
    auto holds_us = [&](const Elf64_Phdr& segment) {
      return reinterpret_cast<uintptr_t>(kLedger) - file->dlpi_addr - segment.p_vaddr <
             segment.p_memsz;
    };
    if (std::ranges::none_of(segments, holds_us)) return 0;
    constexpr std::string_view kBuildIdNote("\3\0\0\0GNU\0", 8);
    std::vector<std::string_view> build_id, code;
    for (const Elf64_Phdr& segment : segments) {
      if (segment.p_type == PT_NOTE && memory(segment).find(kBuildIdNote) != std::string::npos) {
        build_id.push_back(memory(segment));
      }
      if (segment.p_type == PT_LOAD && !(segment.p_flags & PF_W)) code.push_back(memory(segment));
    }
    *static_cast<std::string*>(result) = Digest(build_id.empty() ? code : build_id);
    return 1;
  };
  dl_iterate_phdr(visit, &digest);
  return digest;
}

std::string CpuDigest() {
  std::vector<std::string> facts = {llvm::sys::getHostCPUName().str(),
                                    std::to_string(sysconf(_SC_LEVEL2_CACHE_SIZE))};
  for (const auto& [feature, present] : llvm::sys::getHostCPUFeatures()) {
    if (present) facts.push_back(feature.str());
  }
  std::ranges::sort(facts);
  return Digest(llvm::join(facts, " "));
}

const std::array<std::string, 2>& CpuAndBuild() {
  static const auto& digests = *new std::array{CpuDigest(), BuildDigest()};
  return digests;
}

struct EntryName {
  static EntryName Of(const CacheKey& key) {
    EntryName entry{key.name.substr(0, kLongestName),
                    {Digest(key.program), Digest(key.options), Digest(key.target), CpuAndBuild()[0],
                     CpuAndBuild()[1]}};
    std::ranges::replace_if(entry.name, std::not_fn(llvm::isAlnum), '_');
    if (entry.name.empty()) entry.name = "model";
    return entry;
  }

  // Also of an entry that is being written. Nothing for other files, which must be left alone.
  static std::optional<EntryName> Parse(const std::string& file) {
    llvm::SmallVector<llvm::StringRef, 8> fields;
    llvm::StringRef(file).split(fields, '.');
    if (fields.size() < std::size(kParts) + 2 || fields[std::size(kParts) + 1] != "mcx") return {};
    EntryName entry{fields[0].str()};
    for (auto [part, field] : llvm::zip(entry.parts, llvm::drop_begin(fields))) {
      if (field.size() != kDigits || !llvm::all_of(field, llvm::isHexDigit)) return {};
      part = field;
    }
    return entry;
  }

  std::string ToString() const { return name + "." + llvm::join(parts, ".") + ".mcx"; }

  std::string name;
  std::array<std::string, std::size(kParts)> parts;
};

struct Entry {
  fs::path path;
  EntryName name;
  uint64_t bytes;
  fs::file_time_type used;
};

std::vector<Entry> ListEntries(const fs::path& folder) {
  std::vector<Entry> entries;
  std::error_code error, gone;
  for (fs::directory_iterator file(folder, error), end; file != end; file.increment(error)) {
    const std::optional<EntryName> name = EntryName::Parse(file->path().filename());
    if (!name) continue;
    Entry entry{file->path(), *name, file->file_size(gone)};
    if (!gone) entry.used = file->last_write_time(gone);
    if (!gone) entries.push_back(std::move(entry));
  }
  return entries;
}

std::string WhyMissing(const fs::path& folder, const EntryName& wanted) {
  std::vector<std::string> nearest;
  int namesakes = 0;
  for (const Entry& entry : ListEntries(folder)) {
    namesakes += entry.name.name == wanted.name;
    if (entry.name.parts[0] != wanted.parts[0]) continue;
    std::vector<std::string> differences;
    for (auto [what, ours, theirs] : llvm::zip(kParts, wanted.parts, entry.name.parts)) {
      if (ours != theirs) differences.emplace_back(what);
    }
    if (nearest.empty() || (!differences.empty() && differences.size() < nearest.size())) {
      nearest = std::move(differences);
    }
  }
  if (!nearest.empty()) return "the cache has it only for another " + llvm::join(nearest, " and ");
  if (namesakes == 0) return "it is new to the cache, or was evicted";
  return absl::StrFormat(
      "the cache has %d of that name, but with other shapes, types, constants or operations",
      namesakes);
}

// Removes the least recently used entries until at most `room` bytes are left, and returns those.
uint64_t Evict(const fs::path& folder, uint64_t room) {
  std::vector<Entry> entries = ListEntries(folder);
  std::ranges::sort(entries, std::greater(), &Entry::used);
  uint64_t kept = 0;
  bool is_full = false;
  for (const Entry& entry : entries) {
    is_full |= kept + entry.bytes > room;
    // Entries are written under the ledger's lock, so a partial one is left from a crash.
    std::error_code ignored;
    if ((is_full || entry.path.extension() != ".mcx") && fs::remove(entry.path, ignored)) continue;
    kept += entry.bytes;
  }
  return kept;
}

absl::Status Store(const fs::path& path, std::string_view artifact, uint64_t max_bytes) {
  if (artifact.size() > max_bytes) {
    return absl::ResourceExhaustedError("it is larger than MODELC_COMPILE_CACHE_MB");
  }
  // Entries are machine code, so a new folder is private.
  const fs::path folder = path.parent_path();
  std::error_code ignored;
  fs::create_directories(folder.parent_path(), ignored);
  mkdir(folder.c_str(), S_IRWXU);
  const int ledger = open((folder / kLedger).c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666);
  if (ledger < 0) return FileError(folder, "write in it");
  const absl::Cleanup release = [ledger] {
    flock(ledger, LOCK_UN);  // Closing is not enough if another thread has forked.
    close(ledger);
  };
  while (flock(ledger, LOCK_EX) != 0) {
    if (errno != EINTR) return FileError(folder, "lock it");
  }

  // Making more room than is needed keeps listings rare. The total is raised first, so that a crash
  // leaves it too high, which the next listing corrects.
  uint64_t total = 0;
  const uint64_t room = max_bytes - artifact.size();
  if (pread(ledger, &total, sizeof(total), 0) != sizeof(total) || total == 0) {
    total = Evict(folder, room);
  } else if (total > room) {
    total = Evict(folder, room - room / 5);
  }
  total += artifact.size();
  if (pwrite(ledger, &total, sizeof(total), 0) < 0) return FileError(folder, "write in it");
  ASSIGN_OR_RETURN(StagedFile file, StagedFile::Write(path, {&artifact, 1}, /*durable=*/false));
  return file.Commit();
}

absl::StatusOr<Artifact> Fetch(const fs::path& path) {
  ASSIGN_OR_RETURN(Mapping file, Mapping::OfFile(path));
  ASSIGN_OR_RETURN(Artifact artifact, Artifact::FromMapping(std::move(file)));
  utimensat(AT_FDCWD, path.c_str(), nullptr, 0);
  return artifact;
}

}  // namespace

std::string Digest(std::span<const std::string_view> pieces) {
  llvm::BLAKE3 hash;
  for (const std::string_view piece : pieces) {
    hash.update(std::to_string(piece.size()) + ":");
    hash.update(piece);
  }
  return llvm::toHex(hash.final<kDigits / 2>(), /*LowerCase=*/true);
}

std::string Digest(const TargetOptions& target) {
  // A new option fails to compile here, until it is part of the digest.
  const auto& [name, arch, precision, fusion, double_buffering, winograd, schedule_seed] = target;
  const absl::StatusOr<Mapping> chip_file = Mapping::OfFile(arch);
  return Digest(std::to_array<std::string_view>(
      {name, arch, precision, fusion ? "fused" : "", double_buffering ? "double" : "",
       winograd ? "winograd" : "", schedule_seed ? std::to_string(*schedule_seed) : "",
       chip_file.ok() ? chip_file->bytes() : ""}));
}

std::string DigestOfCompiler() { return Digest(llvm::join(CpuAndBuild(), "")); }

absl::StatusOr<CompileCache> CompileCache::FromEnvironment() {
  CompileCache cache;
  if (const std::string_view folder = Variable("MODELC_COMPILE_CACHE"); !folder.empty()) {
    if (folder != "off" && folder != "0") cache.folder = folder;
  } else if (const fs::path caches = Variable("XDG_CACHE_HOME"); !caches.empty()) {
    cache.folder = caches / "modelc/compiled";
  } else if (const fs::path home = Variable("HOME"); !home.empty()) {
    cache.folder = home / ".cache/modelc/compiled";
  }
  std::error_code ignored;
  if (!cache.folder.empty()) cache.folder = fs::absolute(cache.folder, ignored);

  if (const llvm::StringRef limit = Variable("MODELC_COMPILE_CACHE_MB"); !limit.empty()) {
    double megabytes = 0;
    if (limit.getAsDouble(megabytes) || !(megabytes >= 0 && megabytes < 1e12)) {
      return absl::InvalidArgumentError(
          "MODELC_COMPILE_CACHE_MB must be a number of megabytes, not '" + limit.str() + "'");
    }
    cache.max_bytes = megabytes * 1e6;
  }
  if (const std::string_view logs = Variable("MODELC_LOG_COMPILES"); !logs.empty() && logs != "0") {
    cache.log = [](const std::string& line) { std::fprintf(stderr, "modelc: %s\n", line.c_str()); };
  }
  return cache;
}

absl::StatusOr<Artifact> CompileCache::Get(
    const CacheKey& key, absl::FunctionRef<absl::StatusOr<Artifact>()> compile) const {
  const EntryName entry = EntryName::Of(key);
  const fs::path path = folder / entry.ToString();
  auto start = std::chrono::steady_clock::now();
  auto report = [&](const char* verb, const std::string& rest) {
    const std::chrono::duration<double, std::milli> time = std::chrono::steady_clock::now() - start;
    if (log) log(absl::StrFormat("%s %s in %.1f ms%s", verb, entry.name, time.count(), rest));
  };

  std::string reason = "the cache is off";
  if (std::error_code ignored; !folder.empty() && fs::exists(path, ignored)) {
    absl::StatusOr<Artifact> stored = Fetch(path);
    if (stored.ok()) {
      report("loaded", " from the cache");
      return stored;
    }
    reason = absl::StrCat("its entry is damaged (", stored.status().message(), ")");
  } else if (!folder.empty() && log) {
    reason = WhyMissing(folder, entry);
  }

  start = std::chrono::steady_clock::now();
  ASSIGN_OR_RETURN(Artifact artifact, compile());
  const absl::Status kept =
      folder.empty() ? absl::OkStatus() : Store(path, artifact.bytes(), max_bytes);
  report("compiled", absl::StrCat(", because ", reason,
                                  kept.ok() ? "" : "; it was not stored: ", kept.message()));
  return artifact;
}

}  // namespace modelc
