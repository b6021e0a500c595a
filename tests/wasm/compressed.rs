//! Modules that are compressed with gzip or Brotli. Node's zlib writes and reads the files.

use support::{Run, assert_has, assert_has_all};

use crate::folder::{Folder, calls};

const MODULE: &str = r#"(module (func $leaf) (func $run (export "run") call $leaf call $leaf))"#;

fn with_compressed_copies() -> Folder {
    let folder = Folder::with_wat(MODULE);
    let script =
        "const plain = fs.readFileSync('in.wasm'), br = zlib.brotliCompressSync(plain), gz = zlib.gzipSync(plain);
        const bomb = Buffer.concat([plain, Buffer.alloc(65 << 20)]);
        const files = {
          'in.wasm.gz': gz, 'in.wasm.br': br, 'in.wasm.unityweb': br, 'expanded.wasm.br': plain,
          'cut.wasm.gz': gz.subarray(0, -5), 'cut.wasm.br': br.subarray(0, -5), 'head.wasm.br': br.subarray(0, 2),
          'bomb.wasm.gz': zlib.gzipSync(bomb, { level: 1 }),
        };
        for (const [name, bytes] of Object.entries(files)) fs.writeFileSync(name, bytes);";
    folder.node().args(["--eval", script]).succeeds();
    folder
}

#[test]
fn every_command_reads_them_and_rewrite_writes_them() {
    let folder = with_compressed_copies();
    let run = |line: &str| folder.tool().args(line.split(' ')).succeeds().stdout;
    folder.write("stack.txt", "    at wasm://wasm/00015dc2:wasm-function[0]\n");
    folder.write("bare.wasm", wat::parse_str(r#"(module (func) (func (export "run") call 0 call 0))"#).unwrap());
    for input in ["in.wasm.gz", "in.wasm.br", "in.wasm.unityweb", "expanded.wasm.br"] {
        assert_has(&run(&format!("list {input}")), "leaf");
        assert_has(&run(&format!("list bare.wasm --names {input}")), "leaf");
        assert_has(&run(&format!("symbolicate stack.txt --wasm {input}")), "leaf");
        run(&format!("remap in.wasm {input} -o out.remap"));
    }

    for (input, output, expand) in
        [("in.wasm.br", "out.wasm.gz", "gunzipSync"), ("in.wasm.br", "in.wasm.br", "brotliDecompressSync")]
    {
        run(&format!("rewrite {input} -o {output}"));
        let script = format!(
            "new WebAssembly.Instance(new WebAssembly.Module(zlib.{expand}(fs.readFileSync('{output}')))).exports.run()"
        );
        folder.node().args(["--import", &format!("./{output}.mjs"), "--eval", &script]).succeeds();
        assert_eq!(folder.calls(), calls([("leaf", 2), ("run", 1)]));
        folder.remove_profiles();
    }
    assert_eq!(folder.read("in.wasm.br.original"), folder.read("in.wasm.unityweb"));

    for (input, cause) in [
        ("cut.wasm.gz", "gzip data is truncated"),
        ("cut.wasm.br", "Brotli data is truncated"),
        ("head.wasm.br", "Brotli data is truncated"),
        ("bomb.wasm.gz", "more than 64 MiB"),
    ] {
        assert_has_all(&folder.tool().args(["rewrite", input, "-o", "refused.wasm"]).fails().stderr, &[input, cause]);
    }
    assert!(!folder.path("refused.wasm").exists());
}
