#include "tests/fuzz/mutator.h"

#include <gtest/gtest.h>

#include "third_party/onnx.pb.h"

namespace modelc::fuzz {
namespace {

TEST(MutatorTest, GivesAScalarADimension) {
  ::onnx::ValueInfoProto scalar;
  scalar.mutable_type()->mutable_tensor_type()->mutable_shape();
  auto keep_bytes = [](char*, size_t size, size_t) { return size; };
  int vectors = 0;
  for (unsigned seed = 0; seed < 100; ++seed) {
    ::onnx::ValueInfoProto mutant;
    if (mutant.ParseFromString(Mutator(seed, keep_bytes).Mutate(scalar.SerializeAsString())))
      vectors += mutant.type().tensor_type().shape().dim_size();
  }
  EXPECT_GT(vectors, 0);
}

}  // namespace
}  // namespace modelc::fuzz
