// Hand-assembled programs: what they cost, and how wrong ones are reported.

#include "backends/tpu/device/core.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <numeric>

#include "backends/tpu/device/cell_array.h"
#include "runtime/status_macros.h"

namespace modelc::tpu {
namespace {

using testing::AllOf;
using testing::HasSubstr;

constexpr int64_t kLatency = 500, kBytesPerCycle = 64,
                  kRegisterBytes = kSublanes * kLanes * sizeof(float);
constexpr uint32_t kVector = 1;

class CoreTest : public testing::Test {
 protected:
  CoreTest() : hbm(4 * kSublanes * kLanes) {
    chip.set_cores(1);
    chip.set_clock_mhz(1000);
    chip.set_matrix_units(1);
    chip.set_array_rows(16);
    chip.set_array_columns(16);
    chip.set_weight_rows_per_cycle(1);
    chip.set_vector_alus(2);
    chip.set_vmem_mib(0.25);
    chip.set_hbm_gb_per_s(kBytesPerCycle);
    chip.set_hbm_efficiency(1);
    chip.set_dma_latency_ns(kLatency);
    routine.set_cores(1);
    routine.set_registers(64);
    routine.set_vector_rows(kSublanes);
    routine.set_semaphores(2);
    routine.add_buffer_bytes(hbm.size() * sizeof(float));
    std::iota(hbm.begin(), hbm.end(), 0);
  }

  Instruction& Add(Opcode opcode, std::initializer_list<uint32_t> operands, uint32_t result = 0) {
    Instruction& instruction = *routine.add_instructions();
    instruction.set_opcode(opcode);
    instruction.set_dtype(static_cast<uint32_t>(DType::kF32));
    instruction.set_result(result);
    instruction.mutable_operands()->Add(operands.begin(), operands.end());
    return instruction;
  }

  uint32_t Number(int64_t value) {
    Instruction& constant = Add(CONSTANT, {}, scalars_ += 2);
    constant.set_dtype(static_cast<uint32_t>(DType::kI64));
    constant.set_immediate(value);
    return scalars_;
  }

  // Each dimension is a count and a stride.
  static Instruction& In(Instruction& instruction, int64_t address,
                         std::initializer_list<std::pair<int, int>> dims) {
    instruction.set_address(address);
    instruction.set_bytes(kRegisterBytes);
    for (auto [count, stride] : dims) {
      Dim& dim = *instruction.add_dims();
      dim.set_count(count);
      dim.set_stride(stride);
    }
    return instruction;
  }

  void Dma(Opcode opcode, int semaphore, int64_t address, int64_t start,
           int count = kSublanes * kLanes) {
    Dim& dim =
        *In(Add(opcode, {Number(semaphore), Number(0), Number(start)}), address, {{count, 1}})
             .mutable_dims(0);
    dim.set_size(std::ssize(hbm));
    Digit& digit = *dim.add_digits();
    digit.set_divisor(1);
    digit.set_modulus(std::ssize(hbm));
    digit.set_stride(1);
  }
  void Wait(int semaphore) { Add(WAIT, {Number(semaphore)}); }
  void Load(int64_t address) {
    In(Add(LOAD, {Number(0)}, kVector), address, {{kSublanes, kLanes}, {kLanes, 1}});
  }
  void Store(int64_t address) {
    In(Add(STORE, {Number(0), kVector}), address, {{kSublanes, kLanes}, {kLanes, 1}});
  }
  void Push(int depth) {
    In(Add(PUSH, {Number(0), Number(1), Number(0), Number(depth), Number(16)}), 0,
       {{depth, 16}, {16, 1}});
  }
  void Stream(int rows) {
    In(Add(STREAM, {Number(0), Number(1), Number(256), Number(rows)}), 0, {{rows, 16}, {16, 1}});
  }
  void Pop(int rows) {
    In(Add(POP, {Number(0), Number(1), Number(0), Number(0)}), kRegisterBytes, {{rows, 16}});
  }

  absl::StatusOr<double> Run(bool gives_values = true) {
    ASSIGN_OR_RETURN(const DecodedRoutine decoded, Decode(routine, chip));
    Recorder recorder(chip);
    recorder.Start(activity);
    ASSIGN_OR_RETURN(const std::unique_ptr<Core> core, Core::Create(chip, {&decoded, 1}, recorder));
    char* const buffers[] = {reinterpret_cast<char*>(hbm.data())};
    ASSIGN_OR_RETURN(const Core::Outcome outcome, core->Run({&decoded, buffers, 0, gives_values}));
    return outcome.cycles;
  }
  std::string Error() { return std::string(Run().status().message()); }

  Chip chip;
  Routine routine;
  Activity activity;
  std::vector<float> hbm;

 private:
  uint32_t scalars_ = 0;
};

TEST_F(CoreTest, ComputesBetweenDmaInAndOut) {
  Dma(DMA_IN, 0, 0, 0);
  Wait(0);
  Load(0);
  Add(ADD, {kVector, kVector}, kVector);
  Store(0);
  Dma(DMA_OUT, 0, 0, 1024);
  Wait(0);
  const double timed = *Run(/*gives_values=*/false);
  EXPECT_EQ(hbm[1024 + 21], 1024 + 21);
  EXPECT_EQ(*Run(), timed);
  EXPECT_EQ(hbm[1024 + 21], 42);
  EXPECT_NEAR(timed, 2 * kLatency + 2.0 * kRegisterBytes / kBytesPerCycle, 12);
}

TEST_F(CoreTest, LatenciesOverlapAndTransfersTakeTurns) {
  for (int i = 0; i < 3; ++i) Dma(DMA_IN, 0, i * kRegisterBytes, 0);
  Wait(0);
  EXPECT_NEAR(*Run(), kLatency + 3.0 * kRegisterBytes / kBytesPerCycle, 3);
}

TEST_F(CoreTest, DmaMovesWholeRowsOfLanesAndBringsZerosFromOutside) {
  Dma(DMA_IN, 0, 0, std::ssize(hbm) - 3, 5);
  Wait(0);
  Dma(DMA_OUT, 0, 0, 0, 5);
  Wait(0);
  ASSERT_TRUE(Run().ok());
  EXPECT_THAT(std::vector(hbm.begin(), hbm.begin() + 6),
              testing::ElementsAre(4093, 4094, 4095, 0, 0, 5));
  EXPECT_EQ(activity.useful_hbm_bytes, (3 + 5) * sizeof(float));
  EXPECT_EQ(activity.hbm_bytes, 2 * kLanes * sizeof(float));
}

TEST_F(CoreTest, IndependentVectorInstructionsShareTheAlus) {
  for (uint32_t i = 0; i < 1000; ++i) Add(ADD, {kVector, kVector}, 3 + 2 * (i % 8));
  EXPECT_EQ(*Run(), 1000 / chip.vector_alus());
}

TEST_F(CoreTest, DependentOnesWaitForEachOther) {
  for (int i = 0; i < 1000; ++i) Add(ADD, {kVector, kVector}, kVector);
  EXPECT_NEAR(*Run(), 1000, 1);
}

TEST_F(CoreTest, AProductIsThatOfTheCells) {
  std::vector<ArrayWork> work = {{true, 0, Numbers(16)}, {false, 0, Numbers(40)}};
  for (size_t i = 0; i < hbm.size(); ++i) hbm[i] = PartOf(std::sin(1.0F * i), ROUNDED);
  for (size_t i = 0; i < size_t{16} * (16 + 40); ++i)
    (i < 256 ? work[0].rows[i / 16] : work[1].rows[i / 16 - 16]).push_back(hbm[i]);
  RunCells(chip, work);

  Dma(DMA_IN, 0, 0, 0);
  Wait(0);
  const double before = *Run();
  Push(16);
  Stream(40);
  Pop(40);
  Wait(1);
  EXPECT_NEAR(*Run() - before, work[1].drained,
              5);  // The push is issued after its operands are made.
  Dma(DMA_OUT, 0, kRegisterBytes, 1024);
  Wait(0);
  ASSERT_TRUE(Run().ok());
  for (size_t i = 0; i < size_t{40} * 16; ++i)
    ASSERT_EQ(hbm[1024 + i], work[1].sums[i / 16][i % 16]);
}

TEST_F(CoreTest, ReadingBeforeTheWaitNamesBothInstructions) {
  Dma(DMA_IN, 1, 0, 0);
  Wait(0);
  Load(0);
  const auto names_both =
      AllOf(HasSubstr("instruction 7 (v0 = load.f32"), HasSubstr("which instruction 3 (dma_in.f32"),
            HasSubstr("may still be writing: semaphore 1 has not been waited for"));
  EXPECT_THAT(Error(), names_both);
  EXPECT_THAT(std::string(Run(/*gives_values=*/false).status().message()), names_both);
}

TEST_F(CoreTest, OverwritingWhatIsStillGoingOutIsAnError) {
  Dma(DMA_OUT, 0, 0, 0);
  Store(0);
  EXPECT_THAT(Error(), AllOf(HasSubstr("(store.f32"), HasSubstr("may still be reading")));
}

TEST_F(CoreTest, WeightsMustHaveArrived) {
  Dma(DMA_IN, 0, 0, 0);
  Push(16);
  EXPECT_THAT(Error(),
              AllOf(HasSubstr("(push.f32"), HasSubstr("semaphore 0 has not been waited for")));
}

TEST_F(CoreTest, SumsMustHaveBeenWaitedFor) {
  Push(16);
  Stream(8);
  Pop(8);
  Load(kRegisterBytes);
  EXPECT_THAT(Error(), AllOf(HasSubstr("(v0 = load.f32"), HasSubstr("(pop.f32")));
}

TEST_F(CoreTest, OverflowingVmemNamesTheInstruction) {
  Dma(DMA_IN, 0, VmemBytes(chip) - 512, 0);
  EXPECT_THAT(Error(), AllOf(HasSubstr("instruction 3 (dma_in.f32"), HasSubstr("overflows VMEM"),
                             HasSubstr("there are 262144")));
}

TEST_F(CoreTest, AKernelMayNotEndWithDmaUnderWay) {
  Dma(DMA_OUT, 0, 0, 0);
  EXPECT_THAT(Error(), HasSubstr("is never waited for"));
}

TEST_F(CoreTest, TheArrayKeepsToItsProtocol) {
  Stream(8);
  EXPECT_THAT(Error(), HasSubstr("has no weights"));
  routine.clear_instructions();
  Push(17);
  EXPECT_THAT(Error(), HasSubstr("do not fit the array"));
  routine.clear_instructions();
  Pop(8);
  EXPECT_THAT(Error(), HasSubstr("follows no stream"));
}

TEST_F(CoreTest, MalformedInstructionsAreRefusedBeforeRunning) {
  Dma(DMA_IN, 0, 0, 0);
  Load(0);
  Add(JUMP, {});
  const Routine whole = routine;
  auto error_after = [&](int index, auto damage) {
    routine = whole;
    damage(*routine.mutable_instructions(index));
    return std::string(Decode(routine, chip).status().message());
  };
  EXPECT_THAT(error_after(3, [](Instruction& dma) { dma.set_buffer(1); }),
              HasSubstr("a buffer that the kernel lacks"));
  EXPECT_THAT(
      error_after(3,
                  [](Instruction& dma) { dma.mutable_dims(0)->mutable_digits(0)->set_stride(2); }),
      HasSubstr("beyond its buffer"));
  EXPECT_THAT(error_after(5, [](Instruction& load) { load.set_result(65); }),
              HasSubstr("a register that it cannot use"));
  EXPECT_THAT(error_after(5, [](Instruction& load) { load.mutable_dims(0)->set_count(9); }),
              HasSubstr("larger than a vector"));
  EXPECT_THAT(error_after(5, [](Instruction& load) { load.mutable_dims(1)->set_stride(2); }),
              HasSubstr("needs the transpose unit"));
  EXPECT_THAT(
      error_after(5, [](Instruction& load) { load.set_dtype(static_cast<uint32_t>(DType::kF64)); }),
      HasSubstr("a type that the registers lack"));
  EXPECT_THAT(error_after(6, [](Instruction& jump) { jump.set_immediate(8); }),
              HasSubstr("leaves its kernel"));
  EXPECT_THAT(error_after(6, [](Instruction& jump) { jump.set_opcode(static_cast<Opcode>(39)); }),
              HasSubstr("upgrade modelc"));
}

}  // namespace
}  // namespace modelc::tpu
