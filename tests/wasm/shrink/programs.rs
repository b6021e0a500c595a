//! Modules that no one wrote by hand: generated ones, a linker's, and one from npm.

use support::{Run, assert_has};

use crate::folder::{Folder, host};
use crate::generated::generate;

/// `WASM_SEED=N` tries another batch.
#[test]
fn generated_modules_behave_as_before_however_they_are_divided() {
    const MODULES: u8 = 10;
    let batch: u64 = std::env::var("WASM_SEED").map_or(0, |seed| seed.parse().unwrap());
    let folder = Folder::empty().in_new_node();
    for number in 0..MODULES {
        let mut seed = [number; 32];
        seed[24..].copy_from_slice(&(!batch).to_le_bytes());
        folder.write("in.wasm", generate(seed));
        folder.write(&format!("{number}.wasm"), folder.read("in.wasm"));
        // Under `lines` the rewriter writes the head of a profile, and zeros complete it.
        folder.rewrite("lines", &[]);
        let mut profile = folder.read("out.wasm.profile-head");
        let counters = u64::from_le_bytes(profile[56..64].try_into().unwrap()) as usize;
        let head = profile.len();
        profile.resize(head + counters, 0);
        folder.write("none.iprof", &profile);
        (head..profile.len()).step_by(16).for_each(|counter| profile[counter] = 1);
        folder.write("half.iprof", &profile);
        for name in ["none", "half"] {
            folder.shrinking(&format!("-q --profile {name}.iprof -o {number}.{name}.wasm")).succeeds();
        }
        folder.shrinking("-q --profile half.iprof -o trap.wasm --unused trap").succeeds();
        let mut validator = wasmparser::Validator::new_with_features(wasmparser::WasmFeatures::all());
        validator.validate_all(&folder.read("trap.wasm")).unwrap();
    }
    let mut node = folder.node();
    let totals = node.arg(host("compare.mjs")).args([&MODULES.to_string(), "none", "half"]).succeeds().json();
    assert!(["returns", "traps"].iter().all(|kind| totals[kind].as_u64() >= Some(MODULES.into())), "{totals}");
}

#[test]
fn branch_hints_follow_their_functions() {
    let body = r#"(param i32) (drop (i32.const 0)) (local.get 0) (@metadata.code.branch_hint "\01") (if (then))"#;
    let functions = format!(r#"(func $cold (export "cold") {body}) (func $hot (export "hot") {body})"#);
    let folder = Folder::with_wat(&functions);
    folder.record("hot", &[], "new WebAssembly.Instance(new WebAssembly.Module(bytes)).exports.hot(0)");
    folder.shrinking("-q --profile hot -o small.wasm").succeeds();
    for file in ["small.wasm", "small.wasm.rest.wasm"] {
        let text = folder.command("wasm2wat").args(["--enable-all", file]).succeeds().stdout;
        assert_eq!(text.matches(r#"(@metadata.code.branch_hint "\01") if"#).count(), 1, "{text}");
    }
}

#[test]
fn sql_js_does_other_work_and_is_no_larger_than_wasm_split_makes_it() {
    let shipped = support::repository("node_modules/sql.js/dist/sql-wasm.wasm");
    let folder = Folder::with_module(&std::fs::read(&shipped).unwrap());
    let run = |job: &str, module: &str| {
        let mut node = folder.node();
        if folder.path(&format!("{module}.mjs")).exists() {
            node.arg(format!("--import=./{module}.mjs"));
        }
        node.arg(host("package.mjs")).arg(job).arg(&shipped).arg(module).succeeds().json()["result"].take()
    };
    folder.rewrite("count", &[]);
    let profiled = run("sql", "out.wasm");
    folder.shrinking("-q --profile . -o small.wasm").succeeds();
    folder.shrinking("-q --profile . -o trap.wasm --unused trap").succeeds();
    assert_eq!(run("sql", "trap.wasm"), profiled);
    assert_eq!(run("otherSql", "small.wasm"), run("otherSql", "in.wasm"));

    folder.tool().args(["report", ".", "--format", "wasm-split", "-o", "split.prof"]).succeeds();
    let mut split = folder.command(support::installed("binaryen/bin/wasm-split"));
    split.args(["in.wasm", "--profile", "split.prof", "-o1", "peer.wasm", "-o2", "peer-rest.wasm", "--verbose"]);
    let told =
        split.args(["--enable-bulk-memory", "--enable-sign-ext", "--enable-nontrapping-float-to-int"]).succeeds();
    let kept = told.stdout.lines().find(|line| line.starts_with("Keeping functions")).unwrap();
    assert_eq!(kept.split(',').count(), folder.calls().len());
    folder.command("gzip").args(["-9", "peer.wasm", "small.wasm", "small.wasm.mjs"]).succeeds();
    let [peer, ours, loader] =
        ["peer.wasm", "small.wasm", "small.wasm.mjs"].map(|it| folder.read(&format!("{it}.gz")).len());
    assert!(ours + loader <= peer, "{ours} and {loader} against {peer}");

    let module = &folder.report("json").json()["modules"][0];
    let sections = folder.command("wasm-objdump").args(["-h", "in.wasm"]).succeeds().stdout;
    for (section, field) in [("Code", "code_size"), ("Data ", "data_size")] {
        let line = sections.lines().find(|line| line.contains(section)).unwrap();
        assert_has(line, &format!("size={:#010x}", module[field].as_u64().unwrap()));
    }
    assert_has(&folder.report("table").stdout, " KiB of data (");
}
