// A C++ host that has a Protobuf and an Abseil of its own, linked with either library of the
// runtime.

#include <gmock/gmock.h>
#include <google/protobuf/duration.pb.h>
#include <google/protobuf/stubs/common.h>
#include <gtest/gtest.h>

#include <array>
#include <modelc.hpp>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/str_format.h"

// The runtime parses with its own function of this name. Here it is that of another version, and
// the linker must neither complain of two, nor give the runtime this one.
bool google::protobuf::MessageLite::ParseFromArray(const void*, int) { return false; }

namespace {

using modelc::Buffer;
using testing::Each;
using testing::FloatEq;
using testing::HasSubstr;

constexpr char kPath[] = "examples/linear_step.mcx";

auto FailsWith(modelc_code code) {
  return testing::Throws<modelc::Error>(testing::Property(&modelc::Error::code, code));
}

class CppHostTest : public testing::Test {
 protected:
  void Step() {
    context_.Run({Buffer(weights_), Buffer(x_), Buffer(y_)}, {Buffer(weights_), Buffer(loss_)});
  }

  modelc::Model model_ = modelc::Model::Load(kPath);
  modelc::Context context_{model_, 2};
  std::array<float, 4> weights_ = {};
  const std::vector<float> x_ = std::vector<float>(64, 1), y_ = std::vector<float>(16, 4);
  float loss_[1] = {};
};

TEST_F(CppHostTest, TakesShapesAndGivesThem) {
  modelc::Context context(modelc::Model::Load("tests/conformance/grow.cpu.mcx"));
  const int32_t values[] = {1, 2, 3};
  const int64_t turns[] = {1};
  context.SetSeed(7);
  context.SetInputShapes({{3}, {}});
  EXPECT_EQ(context.OutputShape(1), modelc::Shape{MODELC_OPEN});
  context.Run({Buffer(values), Buffer(turns)}, {modelc::kHeld, modelc::kHeld});
  EXPECT_EQ(context.OutputShape(1), modelc::Shape{6});
  EXPECT_EQ(static_cast<const int32_t*>(context.OutputBuffer(1).data)[5], 6);
  EXPECT_THAT([&] { context.SetInputShapes({{3, 1}, {}}); }, FailsWith(MODELC_INVALID_ARGUMENT));
}

TEST_F(CppHostTest, RunsOnTheHostsMemoryAndOnTensors) {
  Step();
  EXPECT_THAT(weights_, Each(FloatEq(0.64)));
  const size_t before = model_.memory().live_bytes;
  {
    modelc::Tensor weights(model_, sizeof(weights_));
    weights.Write(Buffer(weights_));
    const modelc::Tensor x(model_, Buffer(x_)), y(model_, Buffer(y_)), loss(model_, 4);
    const std::vector inputs = {weights.get(), x.get(), y.get()};
    context_.RunTensors(inputs, {weights.get(), loss.get()});
    const modelc::Tensor moved = std::move(weights);
    moved.Read(Buffer(weights_));
  }
  EXPECT_THAT(weights_, Each(FloatEq(0.8704)));
  EXPECT_EQ(model_.memory().live_bytes, before);
}

TEST_F(CppHostTest, ErrorsAreThrownWithTheirCodes) {
  EXPECT_STREQ(model_.output(model_.output_count() - 1).name, "loss");
  EXPECT_THAT([&] { model_.input(model_.input_count()); }, FailsWith(MODELC_INVALID_ARGUMENT));
  EXPECT_THAT([&] { context_.SelectVariant(1); }, FailsWith(MODELC_INVALID_ARGUMENT));
  EXPECT_THAT([] { modelc::Model::Load("absent.mcx"); },
              testing::ThrowsMessage<modelc::Error>(HasSubstr("absent.mcx")));
  context_.Cancel();
  EXPECT_THAT([&] { Step(); }, FailsWith(MODELC_CANCELLED));
  context_.SetDeadline({});
  EXPECT_THAT([&] { Step(); }, FailsWith(MODELC_DEADLINE_EXCEEDED));
  context_.SetDeadline(std::chrono::nanoseconds::max());
  context_.Cancel();
  context_.WithdrawCancel();
  Step();
}

TEST_F(CppHostTest, TheRuntimeCatchesWhatTheHostThrows) {
  const modelc_allocator allocator = {
      [](void*, size_t, size_t) -> void* { throw std::length_error("too long"); },
      [](void*, void*, size_t) {}};
  const modelc_load_options options = {sizeof(options), 0, 0, &allocator};
  EXPECT_THAT([&] { modelc::Tensor(modelc::Model::Load(kPath, &options), 4); },
              testing::ThrowsMessage<modelc::Error>(testing::StrEq("too long")));
}

// It is the last, since the host cannot use Protobuf afterwards.
TEST_F(CppHostTest, TheHostsProtobufAndAbseilAreItsOwn) {
  google::protobuf::Duration duration;
  ASSERT_TRUE(duration.ParseFromString("\x08\x07"));
  EXPECT_FALSE(duration.ParseFromArray("", 0));
  EXPECT_EQ(absl::NotFoundError(absl::StrFormat("%s", duration.ShortDebugString())).ToString(),
            "NOT_FOUND: seconds: 7");
  google::protobuf::ShutdownProtobufLibrary();
  context_ = modelc::Context(modelc::Model::Load(kPath));
  Step();
  EXPECT_THAT(weights_, Each(FloatEq(0.64)));
}

}  // namespace
