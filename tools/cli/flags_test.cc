#include "tools/cli/flags.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "absl/strings/str_split.h"

namespace modelc::cli {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;
using testing::Pair;

// The line is a command and its arguments.
absl::StatusOr<Flags> Parse(const std::string& line) {
  const std::vector<std::string> words = absl::StrSplit(line, ' ');
  return ParseFlags(words[0], std::span(words).subspan(1));
}

TEST(FlagsTest, AValueFollowsASpaceOrAnEqualsSign) {
  for (const char* line : {"compile m -o -a=b --input x=y", "compile -o=-a=b --input=x=y m"}) {
    const Flags flags = Parse(line).value();
    EXPECT_EQ(flags.model, "m");
    EXPECT_EQ(flags.output, "-a=b");
    EXPECT_THAT(flags.input_files, ElementsAre("x=y"));
  }
}

TEST(FlagsTest, TheLastOfTwoFlagsWins) {
  const Flags flags = Parse("run m --winograd --threads 1 --no-winograd --threads=010").value();
  EXPECT_EQ(flags.compile.winograd, false);
  EXPECT_EQ(flags.run.threads, 10);
}

TEST(FlagsTest, SizesBelongToTheVariantBeforeThem) {
  const Flags flags =
      Parse("compile m --dim n=1,2 --variant a --shape x=2x3 --variant b --dim n=4").value();
  EXPECT_THAT(flags.compile.sizes.dims, ElementsAre(Pair("n", ElementsAre(1, 2))));
  ASSERT_EQ(flags.compile.variants.size(), 2u);
  EXPECT_THAT(flags.compile.variants[0].sizes.shapes, ElementsAre(Pair("x", ElementsAre(2, 3))));
  EXPECT_THAT(flags.compile.variants[1].sizes.dims, ElementsAre(Pair("n", ElementsAre(4))));
}

TEST(FlagsTest, TheOutputOfProfileIsItsReport) {
  const Flags flags = Parse("profile m -o r.html").value();
  EXPECT_EQ(flags.profile.report, "r.html");
  EXPECT_EQ(flags.output, "");
}

TEST(FlagsTest, HelpNeedsNoModel) {
  EXPECT_TRUE(Parse("run --help").value().help);
  EXPECT_TRUE(Parse("run -h").value().help);
}

TEST(FlagsTest, AMistakeIsExplained) {
  const std::pair<const char*, const char*> cases[] = {
      {"run m --thread=2", "run has no flag --thread: did you mean --threads?"},
      {"run m -dim n=1", "run has no flag -dim: did you mean --dim?"},
      {"run m --json", "run has no flag --json: see `modelc run --help`"},
      {"run m -o x", "run has no flag -o: see `modelc run --help`"},
      {"run m --emulate=1", "--emulate takes no value"},
      {"run m --dim", "--dim needs a value"},
      {"run m --output-dir= --emulate", "cannot use '' for --output-dir DIR: write output_0.npy"},
      {"run m --threads two", "cannot use 'two' for --threads N"},
      {"run m --shape 2x3", "cannot use '2x3' for --shape"},
      {"run m --donate x", "cannot use 'x' for --donate"},
      {"run m --variant --dim", "cannot use '--dim' for --variant"},
      {"run m n", "run takes one model, but got m and n"},
      {"run --emulate", "run needs a model"},
  };
  for (const auto& [line, message] : cases) {
    const absl::Status status = Parse(line).status();
    EXPECT_EQ(status.code(), UsageError("").code()) << line;
    EXPECT_THAT(std::string(status.message()), HasSubstr(message));
  }
}

TEST(FlagsTest, HelpListsOnlyTheCommandsFlags) {
  EXPECT_THAT(FormatHelp("compile", "", ""),
              AllOf(HasSubstr("--dim NAME=8"), HasSubstr("where to write the artifact"),
                    Not(HasSubstr("--runs"))));
  EXPECT_THAT(FormatHelp("profile", "", ""),
              AllOf(HasSubstr("--runs N"), HasSubstr("HTML report"), Not(HasSubstr("--header")),
                    Not(HasSubstr("-o="))));
}

}  // namespace
}  // namespace modelc::cli
