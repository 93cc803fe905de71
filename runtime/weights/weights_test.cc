#include <cstring>
#include <string>
#include <vector>

#include "gtest/gtest.h"
#include "runtime/weights/packing.h"
#include "runtime/weights/safetensors.h"

namespace modelc {
namespace {

std::string FileOf(const std::string& header, const std::string& data = "abcd") {
  const uint64_t length = header.size();
  return std::string(reinterpret_cast<const char*>(&length), sizeof(length)) + header + data;
}

TEST(SafetensorsTest, ReadsEscapesAndSkipsWhatItDoesNotKnow) {
  const std::string file = FileOf(R"({"__metadata__": {"a": "}\"", "b": [[1], {}]},
      "\u00e9\/\ud83d\ude00" : {"more": null, "shape": [ 3 ], "dtype": "U8", "data_offsets": [1,4]}
      }  )");
  const auto tensors = ParseSafetensors(file);
  ASSERT_TRUE(tensors.ok()) << tensors.status();
  ASSERT_EQ(tensors->size(), 1u);
  EXPECT_EQ((*tensors)[0].name, "é/😀");
  EXPECT_EQ((*tensors)[0].spec.ToString(), "u8[3]");
  EXPECT_EQ((*tensors)[0].bytes, "bcd");
}

TEST(SafetensorsTest, RefusesEveryCutOfAFile) {
  const std::string file = FileOf(R"({"\u0061":{"dtype":"F32","shape":[],"data_offsets":[0,4]}})");
  ASSERT_TRUE(ParseSafetensors(file).ok());
  for (size_t size = 0; size < file.size(); ++size)
    EXPECT_FALSE(ParseSafetensors(file.substr(0, size)).ok()) << size;
}

TEST(SafetensorsTest, RefusesEntriesThatDoNotAddUp) {
  for (const std::string entry : {
           R"("dtype": "U8", "shape": [4], "data_offsets": [-1, 3])",
           R"("dtype": "U8", "shape": [3], "data_offsets": [0, 4])",
           R"("dtype": "U8", "shape": [-2, -2], "data_offsets": [0, 4])",
           R"("dtype": "U8", "shape": [4.0], "data_offsets": [0, 4])",
           R"("dtype": "U8", "data_offsets": [0, 1])",
           R"("dtype": "F8_E4M3", "shape": [4], "data_offsets": [0, 4])",
       }) {
    EXPECT_FALSE(ParseSafetensors(FileOf("{\"a\": {" + entry + "}}")).ok()) << entry;
  }
}

// Transposes 2x3 bytes into the first two columns of 3x3, at offset 1.
format::WeightPlace Transposing() {
  format::WeightPlace place;
  place.set_offset(1);
  format::Rearrangement& move = *place.add_steps()->mutable_rearrange();
  move.set_count(9);
  for (const int64_t size : {2, 3}) move.add_shape(size);
  for (const int64_t stride : {3, 1}) move.mutable_from()->add_strides(stride);
  for (const int64_t stride : {1, 3}) move.mutable_to()->add_strides(stride);
  return place;
}

TEST(PackingTest, MovesElementsAndPadsWithZeros) {
  std::string section(11, '.');
  ASSERT_TRUE(PackWeight(DType::kU8, "abcdef", Transposing(), section).ok());
  EXPECT_EQ(section, std::string(".ad\0be\0cf\0.", 11));
}

TEST(PackingTest, RefusesStepsThatLeaveTheirTensors) {
  std::vector<format::WeightPlace> places(6, Transposing());
  auto move = [&](int index) { return places[index].mutable_steps(0)->mutable_rearrange(); };
  move(0)->mutable_from()->set_start(1);
  move(1)->mutable_to()->set_strides(1, -3);
  move(2)->mutable_to()->set_strides(0, INT64_MAX);
  move(3)->add_shape(1);
  places[4].set_offset(3);
  places[5].add_steps()->set_convert_to(static_cast<uint32_t>(DType::kF32));
  for (const format::WeightPlace& place : places) {
    std::string section(11, '.');
    EXPECT_TRUE(absl::IsDataLoss(PackWeight(DType::kU8, "abcdef", place, section)));
    EXPECT_EQ(section, std::string(11, '.'));
  }
}

}  // namespace
}  // namespace modelc
