cc_library(
    name = "ipu_xla_client",
    srcs = ["client.cc"],
    hdrs = ["client.h"],
    visibility = [":__subpackages__"],
    deps = ["@poplar"],
)
