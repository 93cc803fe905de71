#include "compiler/frontend/embedding/config.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "compiler/file_kinds.h"
#include "compiler/text_proto.h"
#include "llvm/ADT/StringRef.h"
#include "runtime/artifact/devices.h"
#include "runtime/status_macros.h"

namespace modelc::embedding {
namespace {

// Rows and the ids of a batch are counted in 32 bits.
constexpr int64_t kMostRows = INT32_MAX, kMostColumns = 1 << 20;

absl::Status Require(bool holds, const std::string& complaint) {
  return holds ? absl::OkStatus() : absl::InvalidArgumentError(complaint);
}

absl::Status CheckCount(const char* field, int64_t count, int64_t most) {
  return Require(count >= 1 && count <= most,
                 absl::StrCat(field, " must be from 1 to ", most, ", but is ", count));
}

enum class Sign { kPositive, kNotNegative, kNotPositive, kAny };

// As the f32 that it becomes.
absl::Status CheckNumber(const char* field, double number, Sign sign) {
  constexpr const char* kWords[] = {" and above 0", " and at least 0", " and at most 0", ""};
  const auto single = static_cast<float>(number);
  const bool holds[] = {single > 0, single >= 0, single <= 0, true};
  const int which = static_cast<int>(sign);
  return Require(std::isfinite(single) && holds[which],
                 absl::StrCat(field, " must be finite", kWords[which], ", but is ", number));
}

// A slash parts a name from those of its ports.
absl::Status CheckName(const std::string& name, std::set<std::string>& taken) {
  RETURN_IF_ERROR(Require(!name.empty(), "it needs a name"));
  RETURN_IF_ERROR(Require(name.find_first_of("/=") == std::string::npos,
                          "a name cannot have '/' or '=' in it"));
  return Require(taken.insert(name).second, "the name is taken");
}

absl::Status CheckRate(const Optimizer& optimizer) {
  // FTRL divides by it.
  const Sign sign = optimizer.has_ftrl() ? Sign::kPositive : Sign::kNotNegative;
  if (optimizer.has_learning_rate())
    return CheckNumber("learning_rate", optimizer.learning_rate(), sign);
  if (!optimizer.has_schedule()) return absl::OkStatus();
  const Schedule& schedule = optimizer.schedule();
  RETURN_IF_ERROR(Require(schedule.point().empty() == schedule.has_function(),
                          "a schedule needs either points or a function"));
  int64_t last = -1;
  for (const Schedule::Point& point : schedule.point()) {
    RETURN_IF_ERROR(Require(point.step() > last, "a schedule's steps must rise from 0"));
    RETURN_IF_ERROR(Require(point.has_learning_rate(), "a point needs a learning_rate"));
    RETURN_IF_ERROR(CheckNumber("learning_rate", point.learning_rate(), sign));
    last = point.step();
  }
  return absl::OkStatus();
}

absl::Status Check(const Adam& adam) {
  for (const double beta : {adam.beta1(), adam.beta2()}) {
    RETURN_IF_ERROR(Require(beta >= 0 && beta < 1,
                            absl::StrCat("a beta must be at least 0 and below 1, but is ", beta)));
  }
  return CheckNumber("the square of epsilon", adam.epsilon() * adam.epsilon(), Sign::kPositive);
}

absl::Status Check(const Ftrl& ftrl) {
  RETURN_IF_ERROR(CheckNumber("power", ftrl.power(), Sign::kNotPositive));
  RETURN_IF_ERROR(CheckNumber("l1", ftrl.l1(), Sign::kNotNegative));
  RETURN_IF_ERROR(CheckNumber("l2", ftrl.l2(), Sign::kNotNegative));
  RETURN_IF_ERROR(CheckNumber("beta", ftrl.beta(), Sign::kNotNegative));
  return CheckNumber("initial_accumulator", ftrl.initial_accumulator(), Sign::kPositive);
}

absl::Status Check(const Custom& custom) {
  std::set<std::string> names;
  auto check = [&](const Custom::Slot& slot) -> absl::Status {
    RETURN_IF_ERROR(CheckName(slot.name(), names));
    if (slot.has_width()) RETURN_IF_ERROR(CheckCount("width", slot.width(), kMostColumns));
    return CheckNumber("initial_value", slot.initial_value(), Sign::kAny);
  };
  for (const Custom::Slot& slot : custom.slot())
    RETURN_IF_ERROR(About("slot '" + slot.name() + "'", check(slot)));
  return Require(custom.has_function(), "a custom optimizer needs a function");
}

absl::Status Check(const Optimizer& optimizer) {
  RETURN_IF_ERROR(CheckRate(optimizer));
  for (const Range& range : {optimizer.clip_gradient(), optimizer.clip_weight()}) {
    RETURN_IF_ERROR(
        Require(range.min() <= range.max() && range.min() < INFINITY && range.max() > -INFINITY,
                absl::StrCat("cannot clip from ", range.min(), " to ", range.max())));
  }
  if (optimizer.has_adagrad()) {
    return CheckNumber("initial_accumulator", optimizer.adagrad().initial_accumulator(),
                       Sign::kPositive);
  }
  if (optimizer.has_adam()) return Check(optimizer.adam());
  if (optimizer.has_ftrl()) return Check(optimizer.ftrl());
  if (optimizer.has_custom()) return Check(optimizer.custom());
  return Require(optimizer.has_sgd(),
                 "it needs an optimizer, its own or a global one, with sgd, adagrad, adam, ftrl "
                 "or custom");
}

absl::Status Check(const Table& table, const Config& config, std::set<std::string>& names) {
  RETURN_IF_ERROR(CheckName(table.name(), names));
  RETURN_IF_ERROR(CheckCount("vocabulary_size", table.vocabulary_size(), kMostRows));
  RETURN_IF_ERROR(CheckCount("width", table.width(), kMostColumns));
  RETURN_IF_ERROR(CheckNumber("initial_deviation", table.initial_deviation(), Sign::kNotNegative));
  RETURN_IF_ERROR(Check(table.optimizer()));
  return Require(std::ranges::count(config.feature(), table.name(), &Feature::table) > 0,
                 "no feature looks it up");
}

absl::Status Check(const Feature& feature, const Config& config, std::set<std::string>& names) {
  RETURN_IF_ERROR(CheckName(feature.name(), names));
  if (feature.has_bag_size())
    RETURN_IF_ERROR(CheckCount("bag_size", feature.bag_size(), kMostRows));
  if (feature.has_sequence_length())
    RETURN_IF_ERROR(CheckCount("sequence_length", feature.sequence_length(), kMostColumns));
  return Require(TableOf(config, feature) < config.table_size(),
                 "there is no table '" + feature.table() + "'");
}

}  // namespace

bool IsConfig(std::string_view bytes) {
  if (!IsText(bytes)) return false;
  auto skip = [&](auto is_skipped) {
    const size_t count = std::ranges::find_if_not(bytes, is_skipped) - bytes.begin();
    return std::exchange(bytes, bytes.substr(count)).substr(0, count);
  };
  for (skip(absl::ascii_isspace); bytes.starts_with('#'); skip(absl::ascii_isspace))
    skip([](char c) { return c != '\n'; });
  const std::string field(skip([](char c) { return absl::ascii_isalpha(c) || c == '_'; }));
  const bool may_be_misspelt =
      !field.empty() && field != "module" && field != "func" && field != "builtin";
  return Config::descriptor()->FindFieldByName(field) != nullptr ||
         (may_be_misspelt && llvm::StringRef(bytes).contains("vocabulary_size"));
}

absl::StatusOr<Config> ParseConfig(std::string_view text) {
  Config config;
  RETURN_IF_ERROR(ParseTextProto(text, config));
  RETURN_IF_ERROR(Require(!config.table().empty(), "there is no table"));
  if (config.has_batch_size())
    RETURN_IF_ERROR(CheckCount("batch_size", config.batch_size(), kMostRows));
  RETURN_IF_ERROR(CheckCount("devices", config.devices(), format::kMaxDevices));
  std::set<std::string> features, tables = {"step"};
  for (const Feature& feature : config.feature())
    RETURN_IF_ERROR(About("feature '" + feature.name() + "'", Check(feature, config, features)));
  for (Table& table : *config.mutable_table()) {
    if (!table.has_optimizer()) *table.mutable_optimizer() = config.optimizer();
    RETURN_IF_ERROR(About("table '" + table.name() + "'", Check(table, config, tables)));
  }
  return config;
}

int TableOf(const Config& config, const Feature& feature) {
  return std::ranges::find(config.table(), feature.table(), &Table::name) - config.table().begin();
}

std::vector<StateTensor> StateOf(const Table& table) {
  const Optimizer& optimizer = table.optimizer();
  std::vector<StateTensor> state = {{"", table.width()}};
  auto add = [&](const char* slot, double value) { state.push_back({slot, table.width(), value}); };
  if (optimizer.has_adagrad()) add("accumulator", optimizer.adagrad().initial_accumulator());
  if (optimizer.has_adam()) {
    add("momentum", 0);
    add("velocity", 0);
  }
  if (optimizer.has_ftrl()) {
    add("accumulator", optimizer.ftrl().initial_accumulator());
    add("linear", 0);
  }
  for (const Custom::Slot& slot : optimizer.custom().slot()) {
    state.push_back(
        {slot.name(), slot.has_width() ? slot.width() : table.width(), slot.initial_value()});
  }
  return state;
}

std::string NameOf(const Table& table, const StateTensor& tensor) {
  return tensor.slot.empty() ? table.name() : table.name() + "/" + tensor.slot;
}

}  // namespace modelc::embedding
