"""Runs a counted WASI command in wasmtime, and writes its profile: python3 run.py MODULE [ARGS]

Any host can do the same. Under `count` it needs the module's `__instrument_calls` export and the symbol map beside the
module. Under `lines` it needs `__instrument_counter` and the `.profile-head` file.
"""

import gzip
import json
import os
import struct
import sys

import wasmtime

HEADER = struct.Struct("<8s17Q")


def count_profile(path, calls_of):
    """The bytes of an .iprof file: a header, the gzipped catalog, and a counter for each of its functions."""
    with open(f"{path}.symbols.json", encoding="utf-8") as file:
        symbols = json.load(file)
    selected = [function for function in symbols["functions"] if function["status"] != "unselected"]
    described = [
        {key: function[key] for key in ("id", "name", "symbol", "label", "size")}
        | ({"skipped": function["reason"]} if function["status"] == "skipped" else {})
        for function in selected
    ]
    catalog = {"module": symbols["output"]["file"], "build": symbols["input"]["hash"], "functions": described}
    catalog = gzip.compress(json.dumps(catalog).encode())
    padding = bytes(-len(catalog) % 8)
    counters = b"".join(struct.pack("<q", calls_of(function["id"])) for function in selected)

    version, next_record, shards, no_trace = 1, 0, 1, [0] * 10
    counters_offset = HEADER.size + len(catalog) + len(padding)
    places = HEADER.size, len(catalog), counters_offset, shards, len(counters)
    return HEADER.pack(b"\x89IPROF\r\n", version, next_record, *places, *no_trace) + catalog + padding + counters


def lines_profile(path, count_of):
    """The bytes of an .iprof file: the head that the rewriter wrote, and as many counters as its header says."""
    with open(f"{path}.profile-head", "rb") as file:
        head = file.read()
    shard_stride = HEADER.unpack_from(head)[7]
    return head + b"".join(struct.pack("<q", count_of(counter)) for counter in range(shard_stride // 8))


def main(path, *args):
    wasi = wasmtime.WasiConfig()
    wasi.argv = [path, *args]
    wasi.inherit_stdin()
    wasi.inherit_stdout()
    wasi.inherit_stderr()
    store = wasmtime.Store()
    store.set_wasi(wasi)
    linker = wasmtime.Linker(store.engine)
    linker.define_wasi()
    exports = linker.instantiate(store, wasmtime.Module.from_file(store.engine, path)).exports(store)

    try:
        exports["_start"](store)
    except wasmtime.ExitTrap as ending:
        return ending.code
    finally:
        # The counters can still be read after an exit or a trap.
        if "__instrument_counter" in exports:
            profile = lines_profile(path, lambda counter: exports["__instrument_counter"](store, counter))
        else:
            profile = count_profile(path, lambda function_id: exports["__instrument_calls"](store, function_id))
        with open(f"{os.path.basename(path)}.{os.getpid()}.iprof", "wb") as file:
            file.write(profile)
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
