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
        "//runtime:text",
        "//runtime:thread_pool",
    ],
)

module(name = "counters")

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
        ":shared_memory",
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
    name = "shared_memory",
    deps = [
        ":program",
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
        ":warp_scheduler",
        "//runtime:text",
    ],
)

module(
    name = "decoder",
    deps = [
        ":control_flow",
        ":machine",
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
        "emulator_test",
        "faults_test",
        "instructions_test",
    ]
]

unit_test(
    name = "nvcc_test",
    data = ["testdata/programs.cu"],
    deps = [":test_kernel"],
)
