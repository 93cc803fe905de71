// CUDA artifacts with PTX that is written out here, so that the device is tested without a
// compiler.

#ifndef MODELC_BACKENDS_CUDA_DEVICE_TEST_ARTIFACT_H_
#define MODELC_BACKENDS_CUDA_DEVICE_TEST_ARTIFACT_H_

#include <string_view>

#include "backends/cuda/abi.h"
#include "runtime/artifact/artifact.h"
#include "runtime/artifact/writer.h"
#include "runtime/test_manifest.h"

namespace modelc::cuda {

// Stores its first buffer less one in its second. A negative result sets the status word to 1.
inline constexpr char kDecrementPtx[] = R"(
.version 7.8
.target sm_80
.address_size 64
.visible .entry decrement(.param .u64 from, .param .u64 to, .param .u64 status) {
  .reg .pred %p<2>;
  .reg .b32 %r<4>;
  .reg .b64 %rd<4>;
  ld.param.u64 %rd1, [from];
  ld.param.u64 %rd2, [to];
  ld.param.u64 %rd3, [status];
  ld.global.u32 %r1, [%rd1];
  add.s32 %r2, %r1, -1;
  st.global.u32 [%rd2], %r2;
  setp.lt.s32 %p1, %r2, 0;
  mov.u32 %r3, 1;
  @%p1 st.global.u32 [%rd3], %r3;
  ret;
}
)";

struct TestArtifact : TestManifest {
  TestArtifact(int inputs, int outputs) : TestManifest(inputs, outputs) {
    manifest.set_target(kTargetName);
    program.set_compute_capability(80);
    program.set_driver_version(11080);
  }

  Routine& Decrement(const format::Buffer& from, const format::Buffer& to) {
    Launch({from}, {to});
    format::Kernel& kernel = *manifest.mutable_kernels()->rbegin();
    kernel.set_name("decrement_" + std::to_string(program.routines_size()));
    kernel.set_assertion("below zero");
    Routine& routine = *program.add_routines();
    routine.set_ptx(kDecrementPtx);
    Entry& entry = *routine.add_entries();
    entry.set_name("decrement");
    entry.set_blocks(1);
    entry.set_threads(1);
    return routine;
  }

  Artifact Build(std::string_view weights = "") const {
    ArtifactWriter writer;
    writer.manifest() = manifest;
    writer.SetCode(program.SerializeAsString());
    if (!weights.empty()) writer.AddWeights(weights);
    return Artifact::CopyOf(writer.Finish()).value();
  }

  Program program;
};

}  // namespace modelc::cuda

#endif  // MODELC_BACKENDS_CUDA_DEVICE_TEST_ARTIFACT_H_
