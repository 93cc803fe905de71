load("//tools/build_rules:cc.bzl", "module", "unit_test")

package(default_visibility = ["//tools/layers:run_time"])

exports_files([
    "exports.lds",
    "modelc.h",
    "symbols.txt",
])

module(name = "modelc")

# As they are installed: <modelc.h> and <modelc.hpp>.
module(
    name = "public_headers",
    hdrs = [
        "modelc.h",
        "modelc.hpp",
    ],
    strip_include_prefix = "/runtime",
    deps = [":modelc"],
)

module(
    name = "text",
    visibility = ["//tools/layers:all_but_dialects"],
    deps = ["//third_party:abseil"],
)

module(
    name = "status_macros",
    visibility = ["//tools/layers:all_but_dialects"],
    deps = ["//third_party:abseil"],
)

module(
    name = "tensor_spec",
    visibility = ["//tools/layers:all_but_dialects"],
    deps = ["//third_party:abseil"],
)

module(
    name = "small_float",
    visibility = ["//tools/layers:all_but_dialects"],
)

module(
    name = "mapping",
    visibility = ["//tools/layers:all_but_dialects"],
    deps = [
        ":input_file",
        ":status_macros",
    ],
)

module(
    name = "input_file",
    visibility = ["//tools/layers:all_but_dialects"],
    deps = ["//third_party:abseil"],
)

module(
    name = "spelling",
    visibility = ["//tools/layers:all_but_dialects"],
)

module(
    name = "atomic_file",
    visibility = ["//tools/layers:all_but_dialects"],
    deps = [":mapping"],
)

module(
    name = "cpus",
    visibility = ["//tools/layers:all_but_dialects"],
    deps = ["//third_party:abseil"],
)

module(
    name = "thread_pool",
    deps = [
        ":cpus",
        ":fork",
        "//third_party:abseil",
    ],
)

module(name = "fork")

module(name = "fork_delay")

module(
    name = "event",
    deps = [
        ":fork",
        "//third_party:abseil",
    ],
)

module(
    name = "dispatcher",
    deps = [":event"],
)

module(
    name = "interrupt",
    deps = ["//third_party:abseil"],
)

module(
    name = "device",
    hdrs = ["simulation.h"],
    deps = [
        ":spelling",
        "//runtime/artifact",
    ],
)

module(
    name = "host_device",
    deps = [":device"],
)

module(
    name = "model",
    deps = [
        ":device",
        ":modelc",
        ":text",
        "//runtime/artifact",
    ],
)

module(
    name = "liveness",
    deps = ["//runtime/artifact:format"],
)

module(
    name = "profiler",
    deps = [":device"],
)

module(
    name = "growing_memory",
    deps = [":model"],
)

module(
    name = "block_heap",
    deps = [":growing_memory"],
)

module(
    name = "port_checks",
    deps = [
        ":modelc",
        "//runtime/artifact",
    ],
)

module(
    name = "port_memory",
    deps = [
        ":growing_memory",
        ":port_checks",
    ],
)

module(
    name = "run_memory",
    deps = [
        ":block_heap",
        ":port_checks",
    ],
)

module(
    name = "executor",
    deps = [
        ":interrupt",
        ":profiler",
        ":run_memory",
        "//runtime/collectives:exchanger",
    ],
)

module(
    name = "context",
    deps = [
        ":dispatcher",
        ":executor",
        ":port_memory",
    ],
)

module(
    name = "ensemble",
    deps = [
        ":context",
        ":liveness",
        "//runtime/collectives:job",
    ],
)

# Needs a definition of OpenDevice: depend on //:modelc_runtime instead.
module(
    name = "c_api",
    srcs = glob(["c_api/*"]),
    visibility = [
        "//:__pkg__",
        "//tests/aarch64:__pkg__",
    ],
    deps = [
        ":context",
        "//runtime/collectives:local_job",
        "//runtime/collectives:mpi_job",
        "//runtime/weights:replace",
    ],
    alwayslink = True,
)

module(
    name = "test_manifest",
    testonly = True,
    deps = ["//runtime/artifact:format"],
)

unit_test(
    name = "atomic_file_test",
    deps = [
        ":atomic_file",
        ":mapping",
    ],
)

unit_test(
    name = "context_test",
    deps = [
        ":context",
        ":liveness",
        ":test_manifest",
        "//runtime/artifact:writer",
    ],
)

unit_test(
    name = "cpus_test",
    deps = [":cpus"],
)

unit_test(
    name = "dispatcher_test",
    deps = [":dispatcher"],
)

unit_test(
    name = "liveness_test",
    deps = [
        ":liveness",
        ":test_manifest",
    ],
)

unit_test(
    name = "small_float_test",
    deps = [":small_float"],
)

unit_test(
    name = "thread_pool_test",
    deps = [":thread_pool"],
)
