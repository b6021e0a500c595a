"""The default toolchain: the cargo-instrument that `$CARGO_INSTRUMENT` names, else the one on PATH."""

_BUILD = """\
load({rules}, "cargo_instrument_toolchain")

cargo_instrument_toolchain(name = "tool", tool = {file})

toolchain(name = "toolchain", toolchain = ":tool", toolchain_type = {type})
"""

def _host_impl(ctx):
    file = "cargo-instrument.exe" if ctx.os.name.startswith("windows") else "cargo-instrument"
    tool = ctx.os.environ.get("CARGO_INSTRUMENT") or ctx.which(file)
    if not tool:
        # Every build loads the registered toolchains. Only those that instrument something should fail.
        ctx.file("BUILD.bazel", "")
        return

    # A copy, since the sandbox hides a link's target below /tmp. Reading the file makes Bazel watch it for changes.
    ctx.file(file, ctx.read(tool), executable = True, legacy_utf8 = False)
    ctx.file("BUILD.bazel", _BUILD.format(
        rules = repr(str(Label(":toolchain.bzl"))),
        file = repr(file),
        type = repr(str(Label(":toolchain_type"))),
    ))

_host = repository_rule(
    implementation = _host_impl,
    environ = ["CARGO_INSTRUMENT", "PATH"],
    local = True,
)

def _extension_impl(ctx):
    _host(name = "cargo_instrument_host")
    return ctx.extension_metadata(reproducible = True)

cargo_instrument = module_extension(
    doc = "Makes the repository `cargo_instrument_host`, which holds the default toolchain.",
    implementation = _extension_impl,
)
