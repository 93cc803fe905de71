#include "compiler/mapped_file.h"

#include <sys/mman.h>

#include <map>
#include <mutex>

#include "runtime/status_macros.h"

namespace modelc {
namespace {

struct Files {
  // The one that holds all of `bytes`, or null.
  const MappedFile* Holding(std::string_view bytes) const {
    const auto found = by_start.lower_bound(bytes.data());
    if (found == by_start.end()) return nullptr;
    const std::string_view whole = found->second->bytes();
    const bool holds = std::less_equal()(bytes.data() + bytes.size(), whole.data() + whole.size());
    return holds ? found->second : nullptr;
  }

  // The signal handler takes it too. That is safe, since no file is read while it is held.
  std::mutex mutex;
  std::map<const char*, const MappedFile*, std::greater<>> by_start;  // Without the empty ones.
  std::map<std::string, std::weak_ptr<const MappedFile>> by_path;
  bool handles_signal = false;
  struct sigaction earlier_action = {};
};

// Never destroyed, since a file may outlive it at exit.
Files& AllFiles() {
  static auto* const kFiles = new Files();
  return *kFiles;
}

std::shared_ptr<const MappedFile> OpenAlready(const std::string& path) {
  const std::lock_guard lock(AllFiles().mutex);
  const auto found = AllFiles().by_path.find(path);
  return found == AllFiles().by_path.end() ? nullptr : found->second.lock();
}

void PassOn(const struct sigaction& action, int signal, siginfo_t* fault, void* context) {
  if (action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN) {
    sigaction(signal, &action, nullptr);
    raise(signal);
  } else if (action.sa_flags & SA_SIGINFO) {
    action.sa_sigaction(signal, fault, context);
  } else {
    action.sa_handler(signal);
  }
}

}  // namespace

absl::StatusOr<std::shared_ptr<const MappedFile>> MappedFile::Open(const std::string& path) {
  std::shared_ptr<const MappedFile> mapped = OpenAlready(path);
  if (mapped != nullptr && mapped->CheckUnchanged().ok()) return mapped;
  ASSIGN_OR_RETURN(const InputFile file, InputFile::Open(path));
  ASSIGN_OR_RETURN(Mapping view, Mapping::ViewOf(file));
  mapped.reset(new MappedFile(file, std::move(view)));
  if (mapped->bytes().empty()) return mapped;

  Files& files = AllFiles();
  const std::lock_guard lock(files.mutex);
  files.by_start[mapped->bytes().data()] = mapped.get();
  files.by_path[path] = mapped;
  if (!std::exchange(files.handles_signal, true)) {
    struct sigaction action = {};
    action.sa_sigaction = OnBusError;
    action.sa_flags = SA_SIGINFO;
    sigaction(SIGBUS, &action, &files.earlier_action);
  }
  return mapped;
}

MappedFile::~MappedFile() {
  Files& files = AllFiles();
  const std::lock_guard lock(files.mutex);
  files.by_start.erase(bytes().data());
  const auto named = files.by_path.find(path_);
  if (named != files.by_path.end() && named->second.expired()) files.by_path.erase(named);
  if (!files.by_start.empty() || !std::exchange(files.handles_signal, false)) return;
  // A handler that the host has set since then stays.
  struct sigaction current = {};
  sigaction(SIGBUS, nullptr, &current);
  if (current.sa_sigaction == OnBusError) sigaction(SIGBUS, &files.earlier_action, nullptr);
}

void MappedFile::OnBusError(int signal, siginfo_t* fault, void* context) {
  Files& files = AllFiles();
  if (fault->si_code == BUS_ADRERR) {
    const std::lock_guard lock(files.mutex);
    if (const MappedFile* file = files.Holding({static_cast<const char*>(fault->si_addr), 1})) {
      file->lost_pages_ = true;
      if (mmap(file->view_.data(), file->bytes().size(), PROT_READ,
               MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) != MAP_FAILED) {
        return;
      }
    }
  }
  PassOn(files.earlier_action, signal, fault, context);
}

absl::Status MappedFile::CheckUnchanged() const {
  const absl::StatusOr<FileStamp> now = FileStamp::Of(path_);
  if (!now.ok() || !stamp_.HasSameContents(*now)) return FileChangedError(path_);
  return lost_pages_ ? absl::UnavailableError(path_ + ": cannot read all of it") : absl::OkStatus();
}

void LetGo(std::string_view bytes) {
  const std::lock_guard lock(AllFiles().mutex);
  if (const MappedFile* file = AllFiles().Holding(bytes)) file->view_.Discard(bytes);
}

bool SameBytes(std::string_view a, std::string_view b) {
  if (a.size() != b.size()) return false;
  for (size_t start = 0; start < a.size(); start += kSlabBytes) {
    const std::string_view left = a.substr(start, kSlabBytes), right = b.substr(start, kSlabBytes);
    const bool same = left == right;
    LetGo(left);
    LetGo(right);
    if (!same) return false;
  }
  return true;
}

}  // namespace modelc
