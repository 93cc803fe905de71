# The runtime when its resources fail, and what it leaves behind.

load("//tools/build_rules:cc.bzl", "module", "unit_test")

module(
    name = "injection",
    testonly = True,
    srcs = [
        "driver.cc",
        "heap.cc",
        "system.cc",
    ],
    linkopts = ["-Wl,--wrap=" + name for name in [
        "_ZN6modelc4cuda14EmulatedDriverEv",
        "fstat",
        "mmap",
        "mprotect",
        "munmap",
        "open",
        "calloc",
        "_ZNSt6thread15_M_start_threadESt10unique_ptrINS_6_StateESt14default_deleteIS1_EEPFvvE",
    ]],
    deps = ["//backends/cuda/device:emulated_driver"],
    alwayslink = True,
)

unit_test(
    name = "faults_test",
    size = "medium",
    data = [
        "//tests/conformance:artifacts",
        "//tests/conformance:boxes",
    ],
    deps = [
        ":injection",
        "//tests/conformance:fixture",
    ],
)
