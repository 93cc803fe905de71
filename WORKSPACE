workspace(name = "modelc")

load("//third_party:repositories.bzl", "modelc_repositories")

modelc_repositories()

# The first that fits is used.
register_toolchains(
    "//third_party/toolchain:cross",
    "//third_party/toolchain:native",
)
