"""The toolchain that supplies cargo-instrument."""

def _toolchain_impl(ctx):
    return [platform_common.ToolchainInfo(tool = ctx.attr.tool[DefaultInfo].files_to_run)]

cargo_instrument_toolchain = rule(
    doc = "Supplies the tool. Give it to a `toolchain` whose type is this package's `:toolchain_type`.",
    implementation = _toolchain_impl,
    attrs = {
        "tool": attr.label(
            doc = "The cargo-instrument executable.",
            mandatory = True,
            allow_files = True,
            executable = True,
            cfg = "exec",
        ),
    },
)
