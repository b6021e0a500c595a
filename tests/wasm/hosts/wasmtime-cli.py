"""The part of wasmtime's command line that the tests use, on its Python package: no registry has the program itself.

wasmtime-cli.py [run] [--dir HOST[::GUEST]]... [--env NAME=VALUE]... FILE [ARGS]
"""

import argparse
import sys

import wasmtime
from wasmtime import component

TRAPPED = 134


def run_module(store, path):
    linker = wasmtime.Linker(store.engine)
    linker.define_wasi()
    module = wasmtime.Module.from_file(store.engine, path)
    # Rust's test harness names functions for threads, which Debian's wasi-libc lacks.
    linker.define_unknown_imports_as_traps(module)
    linker.instantiate(store, module).exports(store)["_start"](store)
    return 0


def run_component(store, path):
    linker = component.Linker(store.engine)
    linker.add_wasip2()
    code = component.Component.from_file(store.engine, path)
    instance = linker.instantiate(store, code)
    interface = next(name for name in code.type.exports(store.engine) if name.startswith("wasi:cli/run@"))
    run = instance.get_func(store, instance.get_export_index(store, "run", instance.get_export_index(store, interface)))
    return int(run(store).tag == "err")


def main(args):
    parser = argparse.ArgumentParser()
    parser.add_argument("--dir", action="append", default=[])
    parser.add_argument("--env", action="append", default=[])
    parser.add_argument("argv", nargs=argparse.REMAINDER)
    options = parser.parse_args(args[args[:1] == ["run"] :])

    wasi = wasmtime.WasiConfig()
    wasi.argv = options.argv
    wasi.env = [variable.split("=", 1) for variable in options.env]
    wasi.inherit_stdin()
    wasi.inherit_stdout()
    wasi.inherit_stderr()
    for folder in options.dir:
        host, _, guest = folder.partition("::")
        wasi.preopen_dir(host, guest or host)
    store = wasmtime.Store()
    store.set_wasi(wasi)

    path = options.argv[0]
    with open(path, "rb") as file:
        is_module = file.read(8) == b"\0asm\1\0\0\0"
    try:
        return (run_module if is_module else run_component)(store, path)
    except wasmtime.ExitTrap as ending:
        return ending.code
    except (wasmtime.Trap, wasmtime.WasmtimeError) as error:
        print(error, file=sys.stderr)
        return TRAPPED


sys.exit(main(sys.argv[1:]))
