load("//tools/build_rules:cc.bzl", "module", "unit_test")

module(
    name = "limits",
    visibility = ["//third_party:compile_time"],
)

module(
    name = "assertion",
    visibility = ["//third_party:compile_time"],
)

unit_test(
    name = "assertion_test",
    deps = [":assertion"],
)
