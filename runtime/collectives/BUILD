load("//tools/build_rules:cc.bzl", "module", "unit_test")

package(default_visibility = ["//:__subpackages__"])

module(
    name = "communicator",
    deps = [
        "//runtime:interrupt",
        "//runtime/artifact:format",
    ],
)

module(
    name = "exchanger",
    deps = [
        ":communicator",
        "//runtime:model",
    ],
)

module(
    name = "local_job",
    deps = [
        ":communicator",
        "//runtime:host_device",
    ],
)

module(
    name = "open_mpi",
    visibility = ["//visibility:private"],
    deps = ["//third_party:abseil"],
)

unit_test(
    name = "open_mpi_header_test",
    data = ["@open_mpi_headers"],
    deps = [
        ":open_mpi",
        "//third_party:open_mpi",
    ],
)

module(
    name = "mpi_job",
    deps = [
        ":communicator",
        ":open_mpi",
        "//runtime:status_macros",
    ],
)

module(
    name = "job",
    deps = [
        ":local_job",
        ":mpi_job",
        "//runtime:thread_pool",
    ],
)
