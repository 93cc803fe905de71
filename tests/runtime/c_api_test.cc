// The C API, as a program that links only the runtime sees it.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <atomic>
#include <cmath>
#include <filesystem>
#include <fstream>
#include <numeric>
#include <thread>
#include <vector>

#include "runtime/modelc.h"

namespace {

std::atomic<int64_t> allocations = 0;

}  // namespace

// operator new ends here too.
// NOLINTBEGIN(bugprone-reserved-identifier, readability-*)
#if __has_feature(address_sanitizer) || __has_feature(thread_sanitizer)
extern "C" void __sanitizer_malloc_hook(const volatile void*, size_t) { ++allocations; }
#else
extern "C" void* __libc_malloc(size_t);
extern "C" __attribute__((visibility("default"))) void* malloc(size_t size) {
  ++allocations;
  return __libc_malloc(size);
}
#endif
// NOLINTEND(bugprone-reserved-identifier, readability-*)

namespace {

using testing::HasSubstr;

constexpr char kPath[] = "examples/tiny_cnn.mcx";

std::pair<modelc_code, std::string> Take(modelc_error* error) {
  std::pair<modelc_code, std::string> taken(modelc_error_code(error), modelc_error_message(error));
  modelc_error_release(error);
  return taken;
}

struct Caller {
  Caller(const modelc_model* model, int threads) {
    const modelc_context_options options = {sizeof(options), threads};
    EXPECT_EQ(modelc_context_create(model, &options, &context), nullptr);
    for (size_t i = 0; i < image.size(); ++i) image[i] = std::sin(i);
  }
  ~Caller() { modelc_context_release(context); }

  modelc_error* Run() { return modelc_context_run(context, &input, 1, &output, 1); }

  modelc_context* context = nullptr;
  std::vector<float> image = std::vector<float>(size_t{3} * 32 * 32),
                     scores = std::vector<float>(10);
  modelc_buffer input = {image.data(), image.size() * sizeof(float)};
  modelc_buffer output = {scores.data(), scores.size() * sizeof(float)};
};

class CApiTest : public testing::Test {
 protected:
  void SetUp() override { ASSERT_EQ(modelc_model_load(kPath, &model_), nullptr); }
  void TearDown() override { modelc_model_release(model_); }

  modelc_model* model_ = nullptr;
};

TEST_F(CApiTest, DescribesThePorts) {
  ASSERT_EQ(modelc_model_input_count(model_), 1);
  const modelc_port& port = *modelc_model_input(model_, 0);
  EXPECT_STREQ(port.name, "image");
  EXPECT_EQ(port.dtype, MODELC_F32);
  EXPECT_THAT(std::vector(port.shape, port.shape + port.rank), testing::ElementsAre(1, 3, 32, 32));
  EXPECT_EQ(modelc_model_output(model_, 0)->bytes, 40);
  EXPECT_EQ(modelc_model_output(model_, 1), nullptr);
}

TEST_F(CApiTest, ARunAllocatesNothing) {
  Caller caller(model_, 2);
  const int64_t before = allocations;
  for (int run = 0; run < 10; ++run) ASSERT_EQ(caller.Run(), nullptr);
  EXPECT_EQ(allocations, before);
  EXPECT_GT(before, 0);  // The count does work.
  EXPECT_NEAR(std::reduce(caller.scores.begin(), caller.scores.end()), 1, 1e-6);
}

TEST(CApiOpenTest, ARunAtSizesThatFitAllocatesNothing) {
  modelc_model* model = nullptr;
  modelc_context* context = nullptr;
  ASSERT_EQ(modelc_model_load("tests/conformance/grow.cpu.mcx", &model), nullptr);
  ASSERT_EQ(modelc_context_create(model, nullptr, &context), nullptr);
  int32_t values[100] = {};
  auto run = [&](int64_t count, int64_t turns) {
    const modelc_shape shapes[] = {{1, &count}, {0, nullptr}};
    const modelc_buffer inputs[] = {{values, count * sizeof(int32_t)}, {&turns, sizeof(turns)}};
    const modelc_buffer outputs[] = {{nullptr, MODELC_HELD}, {nullptr, MODELC_HELD}};
    modelc_shape grown = {};
    ASSERT_EQ(modelc_context_set_input_shapes(context, shapes, 2), nullptr);
    ASSERT_EQ(modelc_context_run(context, inputs, 2, outputs, 2), nullptr);
    ASSERT_EQ(modelc_context_output(context, 1, &grown, nullptr), nullptr);
    EXPECT_EQ(grown.sizes[0], count * (turns + 1));
  };
  run(100, 6);
  const int64_t before = allocations;
  for (int count = 100; count >= 0; count -= 10) run(count, count == 100 ? 6 : count % 7);
  EXPECT_EQ(allocations, before);
  modelc_context_release(context);
  modelc_model_release(model);
}

TEST_F(CApiTest, ContextsRunAtOnceAndGiveTheSameBits) {
  Caller first(model_, 1);
  ASSERT_EQ(first.Run(), nullptr);
  std::vector<std::jthread> threads;
  for (int count = 1; count <= 4; ++count) {
    threads.emplace_back([&, count] {
      Caller caller(model_, count);
      for (int run = 0; run < 200; ++run) {
        ASSERT_EQ(caller.Run(), nullptr);
        ASSERT_EQ(caller.scores, first.scores);
      }
    });
  }
}

// The state of each worker and the CPU time that it has used, as the kernel accounts for them.
std::vector<std::pair<char, int64_t>> Workers() {
  std::vector<std::pair<char, int64_t>> workers;
  for (const auto& task : std::filesystem::directory_iterator("/proc/self/task")) {
    std::string line;
    std::getline(std::ifstream(task.path() / "stat"), line);
    if (line.find("(modelc worker)") == std::string::npos) continue;
    // How Linux names the clock of any thread.
    const clockid_t clock = ~std::stoi(line) * 8 + 6;
    timespec used = {};
    EXPECT_EQ(clock_gettime(clock, &used), 0);
    workers.emplace_back(line[line.find(')') + 2], used.tv_sec * 1'000'000'000 + used.tv_nsec);
  }
  return workers;
}

TEST_F(CApiTest, IdleWorkersSleepAndUseNoCpu) {
  Caller caller(model_, 4);
  for (int round = 0; round < 2; ++round) {
    const auto asleep = testing::AllOf(testing::SizeIs(3), testing::Each(testing::Key('S')));
    while (!testing::Matches(asleep)(Workers())) std::this_thread::yield();
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
    const auto before = Workers();
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
    EXPECT_EQ(Workers(), before);
    ASSERT_EQ(caller.Run(), nullptr);
  }
}

TEST_F(CApiTest, AContextOutlivesItsModel) {
  Caller caller(model_, 0);
  modelc_model_release(std::exchange(model_, nullptr));
  EXPECT_EQ(caller.Run(), nullptr);
}

TEST_F(CApiTest, RefusesWrongBuffers) {
  Caller caller(model_, 1);
  caller.input.bytes -= 4;
  EXPECT_THAT(Take(caller.Run()), testing::Pair(MODELC_INVALID_ARGUMENT, HasSubstr("'image'")));
  caller.input.bytes += 4;
  caller.output.data = caller.input.data;
  EXPECT_THAT(Take(caller.Run()).second, HasSubstr("overlaps"));
  EXPECT_EQ(Take(modelc_context_run(caller.context, nullptr, 0, nullptr, 0)).first,
            MODELC_INVALID_ARGUMENT);
}

class TrainingTest : public testing::Test {
 protected:
  using Tensor = std::unique_ptr<modelc_tensor, decltype(&modelc_tensor_release)>;

  void SetUp() override {
    ASSERT_EQ(modelc_model_load("examples/linear_step.mcx", &model_), nullptr);
    ASSERT_EQ(modelc_context_create(model_, nullptr, &context_), nullptr);
  }
  void TearDown() override {
    modelc_context_release(context_);
    modelc_model_release(model_);
  }

  Tensor Filled(size_t count, float value) {
    modelc_tensor* tensor = nullptr;
    EXPECT_EQ(modelc_tensor_create(model_, std::vector(count, value).data(), count * sizeof(float),
                                   &tensor),
              nullptr);
    return {tensor, modelc_tensor_release};
  }

  // With x = 1 and y = 4, each weight should become 1.
  modelc_error* Step(const Tensor& weights, const Tensor& updated) {
    const Tensor x = Filled(64, 1), y = Filled(16, 4), loss = Filled(1, 0);
    modelc_tensor* const inputs[] = {weights.get(), x.get(), y.get()};
    modelc_tensor* const outputs[] = {updated.get(), loss.get()};
    const int64_t before = allocations;
    modelc_error* error = modelc_context_run_tensors(context_, inputs, 3, outputs, 2);
    EXPECT_TRUE(error || allocations == before);
    return error;
  }

  static float First(const Tensor& weights) {
    float values[4] = {};
    EXPECT_EQ(modelc_tensor_read(weights.get(), values, sizeof(values)), nullptr);
    return values[0];
  }

  static int64_t ResidentPages() {
    int64_t pages = 0;
    std::ifstream("/proc/self/statm") >> pages >> pages;
    return pages;
  }

  modelc_model* model_ = nullptr;
  modelc_context* context_ = nullptr;
};

TEST_F(TrainingTest, MemoryIsFlatOverTenThousandStepsWithFreshInputs) {
  const Tensor weights = Filled(4, 0);
  for (int step = 0; step < 10; ++step) ASSERT_EQ(Step(weights, weights), nullptr);
  const modelc_memory early = modelc_model_memory(model_);
  ResidentPages();  // Its own first use pages code in.
  const int64_t resident = ResidentPages();
  for (int step = 10; step < 10'000; ++step) ASSERT_EQ(Step(weights, weights), nullptr);
  EXPECT_LE(ResidentPages(), resident + 16);
  EXPECT_EQ(modelc_model_memory(model_).live_bytes, early.live_bytes);
  EXPECT_EQ(modelc_model_memory(model_).peak_bytes,
            early.live_bytes + sizeof(float) * (64 + 16 + 1));
  EXPECT_FLOAT_EQ(First(weights), 1);
}

TEST_F(TrainingTest, ADonatedInputIsKeptIfItsOutputIsElsewhere) {
  EXPECT_EQ(modelc_model_input(model_, 0)->donated_to, 0);
  EXPECT_EQ(modelc_model_input(model_, 1)->donated_to, -1);
  const Tensor weights = Filled(4, 0), updated = Filled(4, 9);
  ASSERT_EQ(Step(weights, updated), nullptr);
  EXPECT_EQ(First(weights), 0);
  EXPECT_FLOAT_EQ(First(updated), 0.64);
}

TEST_F(TrainingTest, RefusesATensorOfTheWrongSize) {
  const Tensor weights = Filled(5, 0);
  EXPECT_THAT(Take(Step(weights, weights)).second, HasSubstr("'weights'"));
  EXPECT_EQ(Take(modelc_tensor_write(weights.get(), "", 1)).first, MODELC_INVALID_ARGUMENT);
}

TEST_F(TrainingTest, EverythingIsReturnedOnRelease) {
  Filled(1000, 0).reset();
  modelc_context_release(std::exchange(context_, nullptr));
  EXPECT_EQ(modelc_model_memory(model_).live_bytes, 0);
}

// The file is examples/linear_step.mlir, as a release with only version 1 compiled it. Keep it so.
TEST(CApiLoadTest, RunsAnArtifactOfVersion1) {
  modelc_model* model = nullptr;
  modelc_context* context = nullptr;
  ASSERT_EQ(modelc_model_load("tests/runtime/testdata/linear_step.v1.mcx", &model), nullptr);
  ASSERT_EQ(modelc_context_create(model, nullptr, &context), nullptr);
  EXPECT_EQ(modelc_model_output(model, 0)->shape_from, -1);
  std::vector<float> weights(4, 0), x(64, 1), y(16, 4);
  float loss = 0;
  const modelc_buffer inputs[] = {{weights.data(), 16}, {x.data(), 256}, {y.data(), 64}};
  const modelc_buffer outputs[] = {inputs[0], {&loss, 4}};
  EXPECT_EQ(modelc_context_run(context, inputs, 3, outputs, 2), nullptr);
  EXPECT_EQ(loss, 256);
  EXPECT_FLOAT_EQ(weights[3], 0.64);
  modelc_context_release(context);
  modelc_model_release(model);
}

TEST(CApiLoadTest, RefusesOptionsThatDoNotApply) {
  modelc_model* model = nullptr;
  modelc_load_options options = {sizeof(options), 1};
  EXPECT_THAT(Take(modelc_model_load_with_options(kPath, &options, &model)),
              testing::Pair(MODELC_INVALID_ARGUMENT, HasSubstr("only cuda is emulated")));
  options = {0, 0};
  EXPECT_THAT(Take(modelc_model_load_with_options(kPath, &options, &model)).second,
              HasSubstr("struct_size"));
}

TEST(CApiLoadTest, OptionsFromAnOlderHeaderLeaveTheNewOnesAtTheirDefaults) {
  modelc_model* model = nullptr;
  const modelc_allocator unusable = {};
  const modelc_load_options options = {offsetof(modelc_load_options, memory_limit), 0, 1,
                                       &unusable};
  ASSERT_EQ(modelc_model_load_with_options(kPath, &options, &model), nullptr);
  EXPECT_EQ(Caller(model, 1).Run(), nullptr);
  modelc_model_release(model);
}

TEST(CApiLoadTest, UsesAlignedBytesInPlace) {
  alignas(64) static char bytes[1 << 17];
  const size_t size = std::ifstream(kPath).read(bytes, sizeof(bytes)).gcount();
  modelc_model* model = nullptr;
  EXPECT_THAT(Take(modelc_model_load_in_place(bytes + 8, size, nullptr, &model)),
              testing::Pair(MODELC_INVALID_ARGUMENT, HasSubstr("multiple of 64")));
  ASSERT_EQ(modelc_model_load_in_place(bytes, size, nullptr, &model), nullptr);
  Caller caller(model, 1);
  modelc_model_release(model);
  ASSERT_EQ(caller.Run(), nullptr);
  EXPECT_NE(caller.scores[0], caller.scores[1]);
  // It has no copy of the weights.
  std::ranges::fill(bytes, 0);
  ASSERT_EQ(caller.Run(), nullptr);
  EXPECT_THAT(caller.scores, testing::Each(testing::FloatEq(0.1)));
}

TEST(CApiLoadTest, ReplacesWeightsByName) {
  const std::string path = testing::TempDir() + "weights.safetensors";
  modelc_model* model = nullptr;
  auto load = [&](const std::string& name, const std::vector<float>& values) {
    const size_t bytes = values.size() * sizeof(float);
    const std::string header = R"({")" + name + R"(": {"dtype": "F32", "shape": [)" +
                               std::to_string(values.size()) + R"(], "data_offsets": [0, )" +
                               std::to_string(bytes) + "]}}";
    const uint64_t length = header.size();
    (std::ofstream(path).write(reinterpret_cast<const char*>(&length), sizeof(length)) << header)
        .write(reinterpret_cast<const char*>(values.data()), bytes);
    const modelc_load_options options = {.struct_size = sizeof(options), .weights = path.c_str()};
    return modelc_model_load_with_options(kPath, &options, &model);
  };
  EXPECT_THAT(Take(load("scale", std::vector<float>(32))),
              testing::Pair(MODELC_INVALID_ARGUMENT, HasSubstr("'scale' cannot be replaced")));
  ASSERT_EQ(load("bias", {0, 0, 0, 1000, 0, 0, 0, 0, 0, 0}), nullptr);
  std::vector<std::string> replaceable;
  for (size_t index = 0; index < modelc_model_weight_count(model); ++index) {
    const modelc_weight& weight = *modelc_model_weight(model, index);
    if (weight.refusal == nullptr) replaceable.emplace_back(weight.name);
  }
  EXPECT_THAT(replaceable, testing::ElementsAre("matrix", "bias"));
  EXPECT_EQ(modelc_model_weight(model, modelc_model_weight_count(model)), nullptr);
  Caller caller(model, 1);
  modelc_model_release(model);
  ASSERT_EQ(caller.Run(), nullptr);
  EXPECT_EQ(caller.scores[3], 1);
}

TEST(CApiLoadTest, TellsAMissingFileFromADamagedOne) {
  modelc_model* model = nullptr;
  EXPECT_THAT(Take(modelc_model_load("absent.mcx", &model)),
              testing::Pair(MODELC_IO_ERROR, HasSubstr("absent.mcx")));
  std::ifstream file(kPath);
  const std::string bytes(std::istreambuf_iterator<char>(file), {});
  EXPECT_EQ(Take(modelc_model_load_bytes(bytes.data(), bytes.size() - 1, &model)).first,
            MODELC_BAD_ARTIFACT);
  EXPECT_EQ(model, nullptr);
  EXPECT_EQ(modelc_model_load_bytes(bytes.data(), bytes.size(), &model), nullptr);
  modelc_model_release(model);
}

}  // namespace
