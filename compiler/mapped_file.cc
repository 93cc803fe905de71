#include "compiler/mapped_file.h"

#include <map>
#include <mutex>

#include "runtime/status_macros.h"

namespace modelc {
namespace {

struct Files {
  std::mutex mutex;
  std::map<const char*, const Mapping*, std::greater<>> by_start;
};

// Never destroyed, since a file may outlive it at exit.
Files& AllFiles() {
  static auto* const kFiles = new Files();
  return *kFiles;
}

}  // namespace

absl::StatusOr<std::shared_ptr<const Mapping>> MapWeights(const std::string& path) {
  ASSIGN_OR_RETURN(Mapping mapping, Mapping::OfFile(path, Mapping::Reading::kOnDemand));
  std::shared_ptr<const Mapping> file(new Mapping(std::move(mapping)), [](const Mapping* dead) {
    const std::lock_guard lock(AllFiles().mutex);
    AllFiles().by_start.erase(dead->data());
    delete dead;
  });
  const std::lock_guard lock(AllFiles().mutex);
  AllFiles().by_start[file->data()] = file.get();
  return file;
}

void LetGo(std::string_view bytes) {
  const std::lock_guard lock(AllFiles().mutex);
  const auto found = AllFiles().by_start.lower_bound(bytes.data());
  if (found == AllFiles().by_start.end()) return;
  const Mapping& file = *found->second;
  if (std::less_equal()(bytes.data() + bytes.size(), file.data() + file.bytes().size())) {
    file.Discard(bytes);
  }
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
