load("//tools/build_rules:cc.bzl", "module", "unit_test")

module(
    name = "tpu_device",
    visibility = ["//backends:__pkg__"],
    deps = [
        ":core",
        ":torus",
        "//runtime:host_device",
    ],
)

module(
    name = "torus",
    deps = [
        "//backends/tpu:chip",
        "//runtime/artifact:format",
    ],
)

unit_test(
    name = "torus_test",
    deps = [":torus"],
)

module(
    name = "core",
    srcs = [
        "background_units.cc",
        "vector_unit.cc",
    ],
    deps = [
        ":decode",
        ":dma",
        ":matrix_unit",
        ":vmem",
        "//runtime:interrupt",
    ],
)

module(
    name = "decode",
    deps = [
        ":alu",
        ":recorder",
        "//runtime:status_macros",
    ],
)

module(
    name = "numbers",
    deps = [
        "//backends/tpu:isa",
        "//runtime:small_float",
    ],
)

[
    module(
        name = name,
        deps = [":numbers"],
    )
    for name in [
        "alu",
        "dma",
        "matrix_unit",
    ]
]

module(
    name = "recorder",
    deps = [
        "//backends/tpu:chip",
        "//runtime:device",
    ],
)

module(
    name = "vmem",
    deps = [
        "//backends/tpu:isa",
        "//runtime:mapping",
        "//runtime:text",
    ],
)

module(
    name = "cell_array",
    testonly = True,
    deps = ["//backends/tpu:chip"],
)

unit_test(
    name = "matrix_unit_test",
    deps = [
        ":cell_array",
        ":matrix_unit",
    ],
)

unit_test(
    name = "core_test",
    deps = [
        ":cell_array",
        ":core",
    ],
)
