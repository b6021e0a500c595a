//! What the tool must work out as cargo does: its configuration, and which crates are the workspace's.

use support::{Run, assert_has, read_json};

use crate::project::{Project, assert_lacks};

fn package(project: &Project, folder: &str, name: &str, more: &str) {
    project.append(&format!("{folder}/Cargo.toml"), &format!("[package]\nname = '{name}'\nedition = '2024'\n{more}\n"));
}

#[test]
fn a_target_named_like_a_dependency_does_not_select_it() {
    let project = Project::empty();
    for name in ["example", "binary", "member"] {
        package(&project, name, name, "version = '1.0.0'");
        project.append(&format!("{name}/src/lib.rs"), "#[inline(never)] pub fn work() {}");
    }
    let dependencies = String::from_iter(["example", "binary", "member"].map(|it| format!("{it}.path = '../{it}'\n")));
    package(
        &project,
        "app",
        "app",
        &format!("[workspace]\nmembers = ['member']\n[dependencies]\n{dependencies}own.path = 'own'"),
    );
    package(&project, "app/member", "member", "");
    package(&project, "app/own", "own", "");
    project.append("app/src/main.rs", "fn main() { example::work(); binary::work(); member::work(); own::work() }");
    for file in ["examples/example.rs", "src/bin/binary.rs", "member/src/lib.rs", "own/src/lib.rs"] {
        project.append(&format!("app/{file}"), "pub fn main() {} #[inline(never)] pub fn work() {}");
    }
    project.cargo("instrument -m app/Cargo.toml --bin app").succeeds();
    let map = read_json(project.path("app/target/debug/instrumented/app.symbols.json"));
    let selected = map["functions"].as_array().unwrap().iter().filter(|it| it["status"] == "instrumented");
    let mut names = Vec::from_iter(selected.map(|function| function["name"].as_str().unwrap()));
    names.sort_unstable();
    assert_eq!(names, ["app::main", "own::work"]);
}

#[test]
fn included_configuration_holds() {
    let project = Project::empty();
    package(&project, ".", "app", "");
    project.append("src/main.rs", r#"fn main() { println!("{}", std::env::var("RUNNER").unwrap()) }"#);
    let host = support::command("rustc", &project.root).args(["--print", "host-tuple"]).succeeds().stdout;
    let host = host.trim();
    let runner = |name: &str| format!("target.{host}.runner = ['env', 'RUNNER={name}']\n");
    project.append(
        ".cargo/config.toml",
        "include = ['early.toml', 'sub/late.toml', { path = 'no.toml', optional = true }]\n",
    );
    project.append(".cargo/early.toml", &format!("build.target = '{host}'\n{}", runner("early")));
    project.append(".cargo/sub/late.toml", "include = ['nested.toml']\nprofile.dev.strip = true\n");
    project.append(".cargo/sub/nested.toml", &runner("nested"));

    let run = project.cargo("instrument run").succeeds();
    assert_eq!((&*run.stdout, &*project.cargo("run").succeeds().stdout), ("nested\n", "nested\n"));
    assert_has(&run.stderr, &format!("target/{host}/debug/instrumented/app"));
    assert_lacks(&run.stderr, "building again");
    assert_eq!(project.calls("app::main"), 1);
    project.append(".cargo/config.toml", &runner("own"));
    assert_eq!(project.cargo("instrument run").succeeds().stdout, "own\n");
}
