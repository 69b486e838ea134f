# Run `python configure.py` first. The flags come from tf_resampler/_build/recipe.py.
load(
    "@configured//:flags.bzl",
    "BINDING_UNITS",
    "KERNEL_LINK_FLAGS",
    "KERNEL_UNITS",
    "OPS_LINK_FLAGS",
    "PYTHON",
    "XLA_LINK_FLAGS",
)

# cc/cuda also embeds some of these as text.
HEADERS = glob(["cc/**/*.h"])

[cc_library(
    name = name,
    srcs = [source] + HEADERS,
    copts = flags,
    linkstatic = True,
    deps = ["@configured//:tensorflow"] if name in BINDING_UNITS else [],
    alwayslink = True,
) for name, (source, flags) in KERNEL_UNITS.items() + BINDING_UNITS.items()]

cc_binary(
    name = "libtf_resampler_kernels.so",
    linkopts = KERNEL_LINK_FLAGS + ["-Wl,-soname,libtf_resampler_kernels.so"],
    linkshared = True,
    deps = KERNEL_UNITS.keys(),
)

[cc_binary(
    name = "libtf_resampler_%s.so" % name,
    srcs = [":libtf_resampler_kernels.so"],
    linkopts = flags,
    linkshared = True,
    deps = [name],
) for name, flags in [
    ("ops", OPS_LINK_FLAGS),
    ("xla", XLA_LINK_FLAGS),
] if name in BINDING_UNITS]

cc_test(
    name = "kernels_test",
    srcs = glob(["cc/check/fuzz*.cc"]) + HEADERS,
    copts = [
        "-std=c++17",
        "-O1",
    ],
    linkopts = KERNEL_LINK_FLAGS,
    linkstatic = True,
    deps = KERNEL_UNITS.keys(),
)

sh_test(
    name = "ops_test",
    srcs = ["cc/check/load_ops.sh"],
    args = [
        PYTHON,
        "$(location :libtf_resampler_ops.so)",
    ],
    data = [":libtf_resampler_ops.so"],
)
