//! Keys, flags, and the errors for wrong ones.

use support::Run;

use crate::common::{Folder, SCALE, as_people_save, assert_says};

const WITH_FILE: &str = "trio.wasm --instrument-config c.toml";

#[test]
fn the_selection_is_the_union_less_exclusions() {
    let folder = Folder::new();
    folder.write("list.txt", "play\nbar;from the file\n");
    folder.write(
        "c.toml",
        r#"[instrument]
        functions = ["game::*"]
        functions-file = "list.txt"
        exclude = ["baz"]
        [instrument.labels]
        zebra = ["foo", "ba?"]
        aardvark = ["f*"]"#,
    );
    let expected = [&format!("{SCALE}=game"), "bar=from the file", "foo=zebra", "play=unlabeled"];
    assert_eq!(folder.labelled(WITH_FILE, &[]), expected);
}

#[test]
fn labels_narrow_the_selection_only_with_an_empty_functions() {
    let folder = Folder::new();
    assert_eq!(folder.selected("trio.wasm --label a=foo", &[]).len(), 5);
    assert_eq!(folder.selected("trio.wasm --label a=foo --functions=", &[]), ["foo"]);
    folder.write("c.toml", "[instrument]\nfunctions = []\nlabels.a = ['bar']");
    assert_eq!(folder.selected(WITH_FILE, &[]), ["bar"]);
}

#[test]
fn a_flag_replaces_its_key_and_leaves_the_others() {
    let folder = Folder::new();
    folder.write("c.toml", "[instrument]\nfunctions = ['ba?']\nexclude = ['baz']\nlabels.a = ['foo']");
    assert_eq!(folder.selected(WITH_FILE, &[]), ["bar", "foo"]);
    assert_eq!(folder.selected(WITH_FILE, &["--functions", "play"]), ["foo", "play"]);
    assert_eq!(folder.selected(WITH_FILE, &["--exclude-functions", "foo"]), ["bar", "baz"]);
    assert_eq!(folder.labelled(WITH_FILE, &["--label", "x, y=bar"]), ["bar=x, y"]);
    assert_eq!(folder.selected(WITH_FILE, &["--min-size", "5"]), ["bar"]);
}

#[test]
fn repeated_labels_match_in_the_order_given() {
    let labels = "trio.wasm --functions= --label a=foo --label b=ba? --label a=bar";
    assert_eq!(Folder::new().labelled(labels, &[]), ["bar=b", "baz=b", "foo=a"]);
}

#[test]
fn the_probe_follows_from_the_tables_and_flags() {
    let folder = Folder::new();
    for (table, flags, probe) in [
        ("", "", "count"),
        ("[instrument.logger]", "", "log"),
        ("[instrument.hooks]", "", "hooks"),
        ("", "--logger-name note", "log"),
        ("", "--hooks-exit out", "hooks"),
        ("[instrument]\nprobe = 'count'\nlogger.name = 'note'", "", "count"),
        ("[instrument]\nprobe = 'count'\ntrace-limit = '1MiB'", "--probe trace", "trace"),
    ] {
        folder.write("c.toml", table);
        folder.tool(&format!("rewrite {WITH_FILE} -o out {flags}"), &[]).succeeds();
        assert_eq!(folder.json("out.symbols.json")["probe"], probe, "{table} {flags}");
    }
}

#[test]
fn naming_one_hook_imports_that_one_alone() {
    let folder = Folder::new();
    let imports = |flags: &str| {
        folder.tool(&format!("rewrite trio.wasm -o out.wasm {flags}"), &[]).succeeds();
        let module = "new WebAssembly.Module(fs.readFileSync('out.wasm'))";
        let print = format!("WebAssembly.Module.imports({module}).map(it => it.module + '.' + it.name).sort().join()");
        folder.sh(&format!("node -p \"{print}\"")).stdout
    };
    assert_eq!(imports("--hooks-module m --hooks-enter in"), "env.tick,m.in\n");
    assert_eq!(imports("--hooks-enter="), "env.__cyg_profile_func_exit,env.tick\n");
}

#[test]
fn paths_are_relative_to_the_file_that_names_them() {
    let folder = Folder::new();
    folder.write("deep/c.toml", "[package]\nname = 'a'\n[package.metadata.instrument]\nfunctions-file = 'list.txt'");
    folder.write("deep/list.txt", "foo");
    folder.write("list.txt", "bar");
    assert_eq!(folder.selected("trio.wasm --instrument-config deep/c.toml", &[]), ["foo"]);
    assert_eq!(folder.selected("trio.wasm --instrument-config deep/c.toml --functions-file list.txt", &[]), ["bar"]);
}

#[test]
fn a_configuration_reads_the_same_however_it_was_saved() {
    let folder = Folder::new();
    for saved in as_people_save("[instrument]\nfunctions = []\n[instrument.labels]\n\"é\" = [\"foo\"]\n") {
        folder.write("c.toml", saved);
        assert_eq!(folder.labelled(WITH_FILE, &[]), ["foo=é"]);
    }
}

#[test]
fn a_mistake_shows_its_line_and_the_right_spelling() {
    let folder = Folder::new();
    let cases: &[(&str, &[&str])] = &[
        ("[instrument]\n\nfunction = []", &["unknown key `function` in [instrument]", "c.toml:3:1", "`functions`?"]),
        ("[instrument]\nmin_size = 1", &["c.toml:2:1", "`min-size`?"]),
        ("[instrument]\nexclude-functions = []", &["`exclude`?"]),
        ("[instrument.hooks]\nentry = 'a'", &["in [instrument.hooks]", "`enter`?"]),
        ("[instrument.loger]", &["c.toml:1:13", "`logger`?"]),
        ("[instrumnet]", &["`instrument`?"]),
        ("probe = 'log'", &["below a line `[instrument]`"]),
        ("[instrument]\nprobe = 'cuont'", &["c.toml:2:9", "`count`?"]),
        ("[instrument]\nfunctions = 'a'", &["c.toml:2:13", "array of strings", "`functions = [\"a\"]`"]),
        ("[instrument]\nexclude = [\n'a',\n3]", &["c.toml:4:1", "holds an integer"]),
        ("[instrument]\nlabels-in-data = 'yes'", &["c.toml:2:18", "a boolean"]),
        ("[instrument]\nmin-size = -1", &["c.toml:2:12", "number of bytes"]),
        ("[instrument]\nlabels = ['a']", &["`labels` must be a table"]),
        ("[instrument.labels]\na = ['a']\nexclude = ['b']", &["c.toml:3:1", "above the line [instrument.labels]"]),
        ("[instrument]\nfunctions = ['a'", &["c.toml:2:17", "unclosed array"]),
        ("[instrument]\n[package.metadata.instrument]", &["both [instrument] and [package.metadata.instrument]"]),
        ("[instrument.hooks]\nenter = ''\nexit = ''", &["needs a hook"]),
        ("[instrument]\nbaseline = 'gone.json'", &["baseline", "gone.json"]),
        (&format!("[instrument]\nfunctions = {}", "[".repeat(100_000)), &["c.toml:2"]),
    ];
    for (text, parts) in cases {
        folder.write("c.toml", text);
        assert_says(&folder.tool(&format!("rewrite {WITH_FILE} -o out"), &[]).fails(), parts);
        assert!(!folder.path("out").exists());
    }
}

#[test]
fn list_says_why_each_function_is_in_or_out() {
    let flags = "list trio.wasm --functions ba? --label a=foo --exclude-functions baz";
    let table = Folder::new().tool(flags, &[]).succeeds().stdout;
    let lines: Vec<_> = table.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
    assert_eq!(lines[1], "1 4 instrumented a foo matches `foo`");
    assert_eq!(lines[2], "2 6 instrumented unlabeled bar matches `ba?`");
    assert_eq!(lines[3], "3 5 unselected - baz excluded by `baz`");
    assert_eq!(lines[5], "5 8 unselected - play no pattern matches");
}
