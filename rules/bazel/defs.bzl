"""Rules that rewrite a linked ELF or wasm file with `cargo instrument rewrite`, or shrink a wasm module."""

load(":toolchain.bzl", _cargo_instrument_toolchain = "cargo_instrument_toolchain")

cargo_instrument_toolchain = _cargo_instrument_toolchain

InstrumentedInfo = provider(
    doc = "An instrumented artifact and the files written beside it.",
    fields = {
        "artifact": "File: the rewritten ELF or wasm file.",
        "original": "File: what it was made from.",
        "symbols": "File: the symbol map.",
        "functions": "File: symbols by function id.",
        "labels": "File: labels by id.",
        "remap": "File: symbol pairs from the baseline to this build.",
        "loader": "File: the JavaScript loader, which does nothing for an ELF file.",
        "maps": "depset of File: the five above.",
    },
)

_TOOLCHAIN_TYPE = Label(":toolchain_type")

_NO_TOOLCHAIN = """\
no toolchain supplies cargo-instrument. MODULE.bazel needs the lines that `cargo instrument generate bazel` prints, \
and the tool must be on PATH or named by --repo_env=CARGO_INSTRUMENT=FILE. If you just installed it, run `bazel shutdown`."""

_MAP_SUFFIXES = {
    "symbols": ".symbols.json",
    "functions": ".functions.json",
    "labels": ".labels.json",
    "remap": ".remap",
    "loader": ".mjs",
}

# Tells an attribute that was left out from an empty one, which replaces the configuration's value.
_UNSET = "<unset>"

_WORDS = [
    "probe",
    "trace_limit",
    "trace_keep",
    "trace_min",
    "logger_module",
    "logger_name",
    "hooks_module",
    "hooks_enter",
    "hooks_exit",
    "profile_per",
    "collect_url",
    "save",
    "source_root",
]
_LISTS = {"functions": "--functions", "exclude": "--exclude-functions"}
_FILES = {
    "config": "--instrument-config",
    "functions_file": "--functions-file",
    "hot_only": "--hot-only",
    "baseline": "--baseline",
    "names": "--names",
}

def _is_shared_library(file):
    return file.basename.rstrip(".0123456789").endswith(".so")

def _original(target):
    info = target[DefaultInfo]
    files = info.files.to_list()
    modules = [file for file in files if file.extension == "wasm"]
    if len(modules) == 1:
        return modules[0]
    if info.files_to_run and info.files_to_run.executable:
        return info.files_to_run.executable
    if len(files) > 1:
        files = [file for file in files if _is_shared_library(file)] or files
    if len(files) != 1:
        fail("{} must yield one ELF or wasm file, but yields {}".format(target.label, [f.basename for f in files]))
    return files[0]

def _label_flags(ctx):
    flags = []
    for label, patterns in ctx.attr.labels.items():
        if "=" in label:
            fail("the label `{}` holds `=`, which only a configuration file can express".format(label))
        flags += ["--label={}={}".format(label, pattern) for pattern in patterns]
    return flags

def _flags(ctx):
    flags = []
    for name in _WORDS:
        if getattr(ctx.attr, name) != _UNSET:
            flags.append("--{}={}".format(name.replace("_", "-"), getattr(ctx.attr, name)))
    for name, flag in _LISTS.items():
        if getattr(ctx.attr, name) != [_UNSET]:
            flags += ["{}={}".format(flag, pattern) for pattern in getattr(ctx.attr, name) or [""]]
    for name, flag in _FILES.items():
        if getattr(ctx.file, name):
            flags.append("{}={}".format(flag, getattr(ctx.file, name).path))
    flags += _label_flags(ctx)
    if ctx.attr.min_size >= 0:
        flags.append("--min-size={}".format(ctx.attr.min_size))
    if ctx.attr.labels_in_data:
        flags.append("--labels-in-data=true")
    if not ctx.attr.embed_names:
        flags.append("--embed-names=false")
    return flags

def _tool(ctx):
    toolchain = ctx.toolchains[_TOOLCHAIN_TYPE]
    if not toolchain:
        fail(_NO_TOOLCHAIN)
    return toolchain.tool

def _rewrite(ctx, original, folder, flags):
    path = "{}.out/{}{}".format(ctx.label.name, folder, original.basename)
    artifact = ctx.actions.declare_file(path)
    maps = {field: ctx.actions.declare_file(path + suffix) for field, suffix in _MAP_SUFFIXES.items()}
    named_files = [file for name in _FILES for file in getattr(ctx.files, name)]
    ctx.actions.run(
        executable = _tool(ctx),
        arguments = ["rewrite", original.path, "-o", artifact.path, "--all-maps", "--quiet"] + flags,
        inputs = [original] + named_files + ctx.files.config_data,
        outputs = [artifact] + maps.values(),
        mnemonic = "CargoInstrument",
        progress_message = "Instrumenting %{label}",
        toolchain = _TOOLCHAIN_TYPE,
    )
    return InstrumentedInfo(artifact = artifact, original = original, maps = depset(maps.values()), **maps)

def _shell_path(ctx, short_path):
    return "'{}'".format((ctx.workspace_name + "/" + short_path).replace("'", "'\\''"))

def _rewrite_libraries(ctx, original, runfiles, flags):
    """Rewrites the shared libraries that this build makes, where a `cc_test` has the code under test."""
    if not (ctx.attr.libraries == 1 or ctx.attr.libraries == -1 and ctx.attr.probe == "lines"):
        return []
    by_name = {
        file.basename: file
        for file in runfiles.files.to_list()
        if _is_shared_library(file) and not file.is_source and file != original and not file.owner.workspace_name
    }
    return [_rewrite(ctx, file, "lib/", flags).artifact for file in by_name.values()]

def _launcher(ctx, artifact, libraries, reporter):
    folders = {file.short_path.rpartition("/")[0]: None for file in libraries}
    launcher = ctx.actions.declare_file(ctx.label.name)
    ctx.actions.expand_template(
        template = ctx.file._launcher,
        output = launcher,
        substitutions = {
            "{{artifact}}": _shell_path(ctx, artifact.short_path),
            "{{reporter}}": _shell_path(ctx, reporter.short_path) if reporter else "",
            "{{expects_lines}}": "yes" if ctx.attr.probe == "lines" else "",
            "{{library_folders}}": " ".join([_shell_path(ctx, folder) for folder in folders]),
        },
        is_executable = True,
    )
    return launcher

def _providers(ctx, is_test):
    binary = ctx.attr.binary[0]
    flags = _flags(ctx) + (["--for-tests"] if is_test else [])
    info = _rewrite(ctx, _original(binary), "", flags + (["--strict"] if ctx.attr.strict else []))
    inherited = [target[DefaultInfo].default_runfiles for target in [binary] + ctx.attr.data]
    surroundings = ctx.runfiles(ctx.files.data).merge_all([runfiles for runfiles in inherited if runfiles])
    copies = _rewrite_libraries(ctx, info.original, surroundings, flags)
    libraries = copies + [file for file in surroundings.files.to_list() if _is_shared_library(file)]
    reporter = _tool(ctx).executable if is_test else None
    own = [info.artifact] + copies + ([reporter] if reporter else [])
    original = binary[RunEnvironmentInfo] if RunEnvironmentInfo in binary else RunEnvironmentInfo()
    return [
        info,
        DefaultInfo(
            files = depset([info.artifact]),
            executable = _launcher(ctx, info.artifact, libraries, reporter),
            runfiles = surroundings.merge(ctx.runfiles(own, transitive_files = info.maps)),
        ),
        OutputGroupInfo(maps = info.maps),
        RunEnvironmentInfo(
            environment = original.environment | ctx.attr.env,
            inherited_environment = original.inherited_environment if is_test else [],
        ),
    ]

def _binary_impl(ctx):
    return _providers(ctx, is_test = False)

def _test_impl(ctx):
    return _providers(ctx, is_test = True)

_COPT, _STRIP, _FISSION = ["//command_line_option:" + option for option in ["copt", "strip", "fission"]]

def _with_dwarf_impl(settings, attr):
    if attr.probe != "lines":
        return {}
    return {_COPT: settings[_COPT] + ["-g"], _STRIP: "never", _FISSION: ["no"]}

# `lines` needs DWARF in the linked file. The other probes take the target as it is.
_with_dwarf = transition(implementation = _with_dwarf_impl, inputs = [_COPT], outputs = [_COPT, _STRIP, _FISSION])

def _word(doc, values = []):
    return attr.string(doc = doc, default = _UNSET, values = values)

def _file(doc):
    return attr.label(doc = doc, allow_single_file = True)

_ATTRS = {
    "binary": attr.label(
        doc = "A target that yields one ELF or wasm file.",
        mandatory = True,
        allow_files = True,
        cfg = _with_dwarf,
    ),
    "libraries": attr.int(
        doc = "1 to instrument the shared libraries that this repository builds for it too, or 0. By default, under `lines`.",
        default = -1,
        values = [-1, 0, 1],
    ),
    "config": _file("A TOML file with an `[instrument]` table. The attributes below replace its values."),
    "config_data": attr.label_list(doc = "The files that `config` names.", allow_files = True),
    "probe": _word("What instrumented functions do.", [_UNSET, "count", "lines", "log", "hooks", "trace", "time"]),
    "functions": attr.string_list(doc = "Globs of the functions to instrument.", default = [_UNSET]),
    "exclude": attr.string_list(doc = "Globs of the functions to leave alone.", default = [_UNSET]),
    "labels": attr.string_list_dict(doc = "Each label's globs. The first match wins."),
    "functions_file": _file("Exact names of functions, one a line."),
    "hot_only": _file("A profile: only the functions that ran in it are kept."),
    "min_size": attr.int(doc = "The size in bytes of the smallest function to instrument.", default = -1),
    "labels_in_data": attr.bool(doc = "Gives the logger a C string's address rather than a label's id."),
    "baseline": _file("The build that the remap file starts from."),
    "names": _file("A debug file, an unstripped copy or a wasm symbol map, for a stripped input."),
    "trace_limit": _word("The most trace data that one profile holds."),
    "trace_keep": _word("Which events a trace keeps past its limit.", [_UNSET, "first", "last"]),
    "trace_min": _word("The duration of the shortest call that a trace keeps, such as `100us`."),
    "profile_per": _word("Which processes share a profile.", [_UNSET, "process", "build"]),
    "embed_names": attr.bool(doc = "False keeps names out of the output and its profiles.", default = True),
    "collect_url": _word("Where a page posts the profile of a wasm module."),
    "save": _word("What writes a wasm module's profile.", [_UNSET, "loader", "wasi"]),
    "source_root": _word("The folder that source paths are shown relative to, as the debug information spells it."),
    "logger_module": _word("The module that wasm imports the logger from."),
    "logger_name": _word("The logger's name."),
    "hooks_module": _word("The module that wasm imports the hooks from."),
    "hooks_enter": _word("The name of the entry hook."),
    "hooks_exit": _word("The name of the exit hook."),
    "strict": attr.bool(doc = "Fails if a pattern matches nothing or a function is skipped."),
    "data": attr.label_list(doc = "Runfiles to add to the original's.", allow_files = True),
    "env": attr.string_dict(doc = "Environment variables to add to the original's."),
    "_launcher": attr.label(default = Label(":launcher.sh.tpl"), allow_single_file = True),
}

_TOOLCHAINS = [config_common.toolchain_type(_TOOLCHAIN_TYPE, mandatory = False)]

instrumented_binary = rule(
    doc = "An instrumented copy of `binary`. Under `bazel run` its profile goes to the folder that Bazel was run in.",
    implementation = _binary_impl,
    attrs = _ATTRS,
    toolchains = _TOOLCHAINS,
    provides = [InstrumentedInfo],
    executable = True,
)

instrumented_test = rule(
    doc = "Runs an instrumented copy of `binary` as a test. Its profiles, and under `lines` lcov.info, are among its undeclared outputs.",
    implementation = _test_impl,
    attrs = _ATTRS,
    toolchains = _TOOLCHAINS,
    provides = [InstrumentedInfo],
    test = True,
)

def _shrunk_impl(ctx):
    original = _original(ctx.attr.binary)
    flags = _label_flags(ctx) + (["--strict"] if ctx.attr.strict else [])
    flags += ["--{}={}".format(name, getattr(ctx.attr, name)) for name in ["unused", "by"] if getattr(ctx.attr, name) != _UNSET]
    if ctx.attr.keep != [_UNSET]:
        flags += ["--keep=" + pattern for pattern in ctx.attr.keep or [""]]
    inputs = [original] + ctx.files.config_data
    for name in ["profile", "symbols", "config", "functions_file", "names"]:
        inputs += getattr(ctx.files, name)
        flags += ["{}={}".format(_FILES.get(name, "--" + name), file.path) for file in getattr(ctx.files, name)]

    # The number of rest files depends on the module, so the output is their folder.
    folder = ctx.actions.declare_directory(ctx.label.name + ".out")
    ctx.actions.run(
        executable = _tool(ctx),
        arguments = ["shrink", original.path, "-o", folder.path + "/" + original.basename, "--quiet"] + flags,
        inputs = inputs,
        outputs = [folder],
        mnemonic = "CargoInstrumentShrink",
        progress_message = "Shrinking %{label}",
        toolchain = _TOOLCHAIN_TYPE,
    )
    return [DefaultInfo(files = depset([folder]), runfiles = ctx.runfiles([folder]))]

shrunk_wasm = rule(
    doc = "A folder with a smaller download of a wasm module: the module, its rest files, its loader and its symbol map.",
    implementation = _shrunk_impl,
    attrs = {
        "binary": attr.label(doc = "A target that yields one wasm module.", mandatory = True, allow_files = True),
        "profile": attr.label_list(doc = "The profiles that say what ran.", allow_files = True),
        "unused": _word("What is done with the functions that never ran.", [_UNSET, "defer", "trap"]),
        "by": _word("What is moved or removed.", [_UNSET, "function", "label"]),
        "keep": attr.string_list(doc = "Globs of the functions that stay.", default = [_UNSET]),
        "symbols": attr.label_list(doc = "Symbol maps, for profiles that hold no names.", allow_files = True),
    } | {name: _ATTRS[name] for name in ["config", "config_data", "labels", "functions_file", "names", "strict"]},
    toolchains = _TOOLCHAINS,
)
