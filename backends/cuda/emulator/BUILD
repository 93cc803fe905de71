# The PTX emulator.

load("//tools/build_rules:cc.bzl", "module", "unit_test")

module(
    name = "emulator",
    srcs = ["module.cc"],
    hdrs = ["module.h"],
    visibility = [
        "//backends/cuda:__subpackages__",
        "//tests:__subpackages__",
    ],
    deps = [
        ":block_runner",
        ":instructions",
        ":parser",
        ":tensor_view",
        "//runtime:text",
        "//runtime:thread_pool",
    ],
)

module(name = "counters")

module(name = "tensor_view")

module(name = "tensor_core_sums")

module(name = "allocation")

module(
    name = "global_memory",
    deps = [
        ":allocation",
        "//runtime:status_macros",
        "//runtime:text",
    ],
)

module(name = "syntax")

module(
    name = "lexer",
    deps = [
        ":syntax",
        "//third_party:abseil",
    ],
)

module(
    name = "parser",
    deps = [":lexer"],
)

module(
    name = "program",
    deps = [
        ":allocation",
        ":syntax",
        "//third_party:abseil",
    ],
)

[
    module(
        name = name,
        deps = [":program"],
    )
    for name in [
        "control_flow",
        "ordering",
        "register_assignment",
        "symbols",
    ]
]

module(
    name = "traffic",
    deps = [
        ":counters",
        ":program",
    ],
)

module(
    name = "machine",
    hdrs = ["lanes.h"],
    deps = [
        ":counters",
        ":global_memory",
        ":mbarrier",
    ],
)

module(
    name = "memory_access",
    deps = [
        ":machine",
        ":traffic",
        "//runtime:text",
    ],
)

module(
    name = "mbarrier",
    deps = [":shared_memory"],
)

module(
    name = "product_registers",
    deps = [":machine"],
)

module(
    name = "barriers",
    deps = [":machine"],
)

module(
    name = "shared_memory",
    deps = [
        ":ordering",
        "//runtime:text",
    ],
)

module(
    name = "warp_scheduler",
    deps = [
        ":machine",
        "//runtime:text",
    ],
)

module(
    name = "block_runner",
    deps = [
        ":barriers",
        ":warp_scheduler",
        "//runtime:text",
    ],
)

module(
    name = "decoder",
    deps = [
        ":control_flow",
        ":machine",
        ":product_registers",
        ":register_assignment",
        ":symbols",
        "//runtime:text",
    ],
)

module(
    name = "floats",
    deps = [
        ":syntax",
        "//runtime:small_float",
    ],
)

module(
    name = "instructions",
    srcs = glob(["*_instructions.cc"]),
    deps = [
        ":decoder",
        ":floats",
        ":memory_access",
        ":tensor_core_sums",
        ":tensor_view",
    ],
)

module(
    name = "test_kernel",
    testonly = True,
    deps = [
        ":emulator",
        ":floats",
    ],
)

[
    unit_test(
        name = name,
        deps = [":test_kernel"],
    )
    for name in [
        "bulk_copy_test",
        "emulator_test",
        "faults_test",
        "instructions_test",
        "mbarrier_test",
        "wgmma_test",
    ]
]

unit_test(
    name = "nvcc_test",
    data = glob(["testdata/*.cu"]),
    deps = [":test_kernel"],
)
