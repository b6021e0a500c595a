//! `--target`: wasm under Node, and AArch64 under qemu.

use support::{Run, assert_has, write_script};

use crate::project::Project;

const WASM: &str = "--release --target wasm32-unknown-unknown";

#[test]
fn a_stripped_wasm_binary_runs_under_node() {
    let project = Project::new("app");
    project.append("Cargo.toml", "[profile.release]\nstrip = true\n");
    // An engine that is not JavaScript would collect nothing.
    project.append(".cargo/config.toml", "[target.wasm32-unknown-unknown]\nrunner = \"wasmtime run\"\n");
    let run = project.cargo(&format!("instrument run {WASM}")).with_cross_rust().succeeds();
    assert_has(&run.stderr, "Running `target/wasm32-unknown-unknown/release/instrumented/app.wasm`");
    assert_has(&run.stderr, "app::step");
    assert_eq!(project.calls("app::step"), 3);
}

#[test]
fn a_wasm_library_runs_its_main_and_its_tests() {
    let project = Project::new("module");
    project.append(".cargo/config.toml", "[build]\ntarget = \"wasm32-unknown-unknown\"\n");
    project.cargo("instrument run --release").with_cross_rust().succeeds();
    assert_eq!(project.calls("module::step"), 4);

    let table = "[package.metadata.instrument.shrink]\nprofile = ['target/instrument/runs']\nunused = 'trap'\n";
    project.append("Cargo.toml", table);
    let shrink = project.cargo("instrument shrink --profile release --unused defer").with_cross_rust().succeeds();
    assert_has(&shrink.stderr, "Shrunk `target/wasm32-unknown-unknown/release/shrunk/module.wasm`: deferred");
    let mut node = support::command("node", project.path("target/wasm32-unknown-unknown/release/shrunk"));
    let host =
        "WebAssembly.instantiate(fs.readFileSync('module.wasm')).then(it => console.log(it.instance.exports.main()))";
    assert_eq!(node.args(["--import", "./module.wasm.mjs", "-e", host]).succeeds().stdout, "0\n");

    // The user's own glue, which knows nothing of the loader.
    let glue = "new WebAssembly.Instance(new WebAssembly.Module(fs.readFileSync(process.argv[1]))).exports.main(0, 0)";
    write_script(project.path("runner"), &format!(r#"echo glue; exec node -e '{glue}' "$1""#));
    project.append(".cargo/config.toml", "[target.wasm32-unknown-unknown]\nrunner = \"./runner\"\n");
    assert_eq!(project.cargo("instrument test --release").with_cross_rust().succeeds().stdout, "glue\n");
    assert_eq!(project.calls("module::step"), 2);
}

#[test]
fn a_logger_in_a_wasm_binary_survives_lto() {
    let project = Project::new("hooked");
    project.append("Cargo.toml", "[profile.release]\nlto = true\n");
    // The program traps unless the logger ran five times.
    let run = |pattern| project.cargo(&format!("instrument run {WASM} --logger-name my_logger --functions {pattern}"));
    assert_has(&run("hooked::work").with_cross_rust().succeeds().stderr, "1 of 1 function ran, 5 calls");
    run("hooked::main").with_cross_rust().fails();
}

#[test]
fn an_aarch64_binary_runs_under_the_configured_qemu() {
    let project = Project::new("app");
    let table = "[target.aarch64-unknown-linux-gnu]\nlinker = \"aarch64-linux-gnu-gcc\"\n";
    project.append(".cargo/config.toml", &format!("{table}runner = \"qemu-aarch64 -L /usr/aarch64-linux-gnu\"\n"));
    let mut run = project.cargo("instrument run --release --target aarch64-unknown-linux-gnu -- 4 exit");
    let run = run.with_cross_rust().outcome();
    assert_eq!((run.status.code(), &*run.stdout), (Some(7), "22\n"), "{}", run.stderr);
    assert_eq!(project.calls("app::step"), 4);
}
