cc_test(
    name = "client_test",
    size = "small",
    srcs = ["client_test.cc"],
    deps = ["//tensorflow/compiler/plugin/poplar/xla_client:ipu_xla_client"],
)

test_suite(name = "all_tests")
