// Branches and barriers. The schedulers carry them out.

#include <atomic>
#include <bit>

#include "backends/cuda/emulator/instructions.h"

namespace modelc::cuda::emulator {
namespace {

void DefineBra(Decoder& d) {
  d.Take("uni");
  d.Target();
  d.instruction().control = Control::kBranch;
}

void DefineBrx(Decoder& d) {
  d.Require("idx");
  d.Take("uni");
  d.Source(kB32);
  d.TargetList();
  d.instruction().control = Control::kIndexedBranch;
}

void DefineExit(Decoder& d) {
  d.Take("uni");
  d.instruction().control = Control::kExit;
}

void DefineTrap(Decoder& d) {
  d.instruction().handler = [](Warp& warp, const Instruction& instruction, LaneMask active) {
    return warp.Fail(instruction, *LanesOf{active}, "the kernel trapped");
  };
}

void DefineBarrier(Decoder& d) {
  if (d.opcode() == "bar" && d.Take("warp")) {
    d.Require("sync");
    d.Source(kB32);
    d.instruction().control = Control::kWarpBarrier;
    return;
  }
  d.Take("cta");
  BarrierMode mode{.aligned = d.Take("aligned") || d.opcode() == "bar"};
  const bool reduces = d.Take("red");
  if (reduces) {
    mode.reduction = static_cast<BarrierReduction>(1 + d.TakeOneOf({"popc", "and", "or"}));
    if (mode.reduction == BarrierReduction::kNone) d.Unsupported();
    d.Result(d.TakeType());
  } else if (d.Take("arrive")) {
    mode.only_arrives = true;
  } else if (!d.Take("sync")) {
    d.Unsupported("any barrier but .sync, .arrive and .red");
  }
  d.Source(kB32);
  if (mode.only_arrives || d.HasOperand(reduces ? 1 : 0)) {
    d.Source(kB32);
  } else {
    d.Constant(0);
  }
  if (reduces) mode.negated = d.NegatableSource();
  d.instruction().mode = std::bit_cast<uint32_t>(mode);
  d.instruction().control = Control::kBarrier;
}

bool DoNothing(Warp&, const Instruction&, LaneMask) { return true; }

bool FenceProxies(Warp& warp, const Instruction&, LaneMask active) {
  warp.block->shared.ordering().FenceProxies(warp.index, active);
  return true;
}

bool FenceMbarriers(Warp& warp, const Instruction&, LaneMask active) {
  for (auto& [offset, mbarrier] : warp.block->mbarriers)
    mbarrier.FenceInitialisation(warp.index, active);
  return true;
}

void DefineFence(Decoder& d) {
  if (d.Take("proxy")) {  // Only shared memory's proxies are told apart here.
    d.Require("async");
    d.Take("shared::cluster");
    d.instruction().handler = d.TakeSpace() == Space::kGlobal ? DoNothing : FenceProxies;
    return;
  }
  if (d.Take("mbarrier_init")) {
    for (const char* modifier : {"release", "cluster"}) d.Require(modifier);
    d.instruction().handler = FenceMbarriers;
    return;
  }
  d.TakeOneOf({"sc", "acq_rel", "acquire", "release"});
  if (d.TakeOneOf({"cta", "gl", "gpu", "sys"}) < 0) d.Unsupported();
  d.instruction().handler = [](Warp&, const Instruction&, LaneMask) {
    std::atomic_thread_fence(std::memory_order_seq_cst);
    return true;
  };
}

void DefineNanosleep(Decoder& d) {
  d.Require("u32");
  d.Source(kB32);
  d.instruction().handler = DoNothing;
}

// Launches never overlap here.
void DefineGridDependence(Decoder& d) {
  if (d.TakeOneOf({"wait", "launch_dependents"}) < 0) d.Unsupported();
  d.instruction().handler = DoNothing;
}

}  // namespace

Definitions ControlDefinitions() {
  return {
      {"bar", DefineBarrier},
      {"barrier", DefineBarrier},
      {"bra", DefineBra},
      {"brx", DefineBrx},
      {"exit", DefineExit},
      {"fence", DefineFence},
      {"membar", DefineFence},
      {"nanosleep", DefineNanosleep},
      {"ret", DefineExit},
      {"trap", DefineTrap},
      {"griddepcontrol", DefineGridDependence},
  };
}

}  // namespace modelc::cuda::emulator
