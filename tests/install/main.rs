//! Installs the tool as users do, removes the source that it came from, and uses it.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use support::{Run, TempDir, command, copy_folder, repository, scratch, tool_path};

struct Installer {
    scratch: TempDir,
    /// A git repository with the files of this one.
    checkout: PathBuf,
}

#[test]
fn a_packaged_crate_and_a_git_url_each_install_a_whole_tool() {
    let installer = Installer::new();
    let folder = installer.scratch.path();

    let package = ["package", "--locked", "--no-verify", "--package", "cargo-instrument", "--target-dir"];
    command("cargo", &installer.checkout).args(package).arg(folder).succeeds();
    let name = concat!("cargo-instrument-", env!("CARGO_PKG_VERSION"));
    command("tar", folder).arg("-xzf").arg(format!("package/{name}.crate")).succeeds();
    for file in ["README.md", "LICENSE-MIT", "LICENSE-APACHE"] {
        assert_eq!(fs::read(folder.join(name).join(file)).unwrap(), fs::read(repository(file)).unwrap(), "{file}");
    }

    let url = format!("file://{}", installer.checkout.display());
    let from_git = installer.install("from-git").args(["--git", &url, "cargo-instrument"]).outcome();
    installer.remove_checkouts();
    assert!(from_git.status.success(), "{}", from_git.stderr);
    installer.install("from-crate").args(["--path", name]).succeeds();
    for source in [name, "target"] {
        fs::remove_dir_all(folder.join(source)).unwrap();
    }

    use_tool(&folder.join("from-git/bin"));
    use_tool(&folder.join("from-crate/bin"));
}

fn use_tool(bin: &Path) {
    let project = scratch();
    copy_folder(repository("examples/wordfreq"), &project);
    let run = |line: &str| {
        let mut cargo = command("cargo", &project);
        // Cargo would try its own `bin` folder first if that were not on `PATH`.
        cargo.first_on_path(cargo_home().join("bin")).first_on_path(bin).arg("instrument");
        cargo.args(line.split(' ')).succeeds()
    };
    assert!(run("run --release").stderr.contains("wordfreq::text::normalise"));
    assert!(run("report --format html").stdout.contains("wordfreq::output::json"));
    for (system, file) in [("cmake", "CargoInstrument.cmake"), ("bazel", "defs.bzl")] {
        run(&format!("generate {system} {system}"));
        let rules = fs::read_to_string(project.path().join(system).join(file)).unwrap();
        assert!(rules.contains("instrument"), "{rules}");
    }
}

fn cargo_home() -> PathBuf {
    std::env::var_os("CARGO_HOME").map_or_else(|| std::env::home_dir().unwrap().join(".cargo"), PathBuf::from)
}

impl Installer {
    fn new() -> Self {
        let scratch = tempfile::Builder::new().prefix("install").tempdir().unwrap();
        // Cargo names its own clones after this folder.
        let checkout = scratch.path().join(scratch.path().file_name().unwrap());
        let copy = r#"mkdir "$1" && tar -c --exclude=target --exclude=node_modules --exclude=.git . | tar -x -C "$1"
            cd "$1" && git init -q && git add . && git -c user.name=test -c user.email=test@localhost commit -qm Copy"#;
        command("sh", repository("")).args(["-ec", copy, "sh"]).arg(&checkout).succeeds();

        // With the same profile and a copy of the compiled dependencies, cargo compiles little but the tool itself.
        let manifest: toml_edit::DocumentMut = fs::read_to_string(repository("Cargo.toml")).unwrap().parse().unwrap();
        let mut profiles = toml_edit::DocumentMut::new();
        profiles["profile"] = manifest["profile"].clone();
        fs::write(scratch.path().join("profiles.toml"), profiles.to_string()).unwrap();
        let copy = r#"mkdir -p "$1" && cp -a --parents .fingerprint build deps/lib* deps/*.d "$1""#;
        let built = tool_path().with_file_name("");
        command("sh", built).args(["-ec", copy, "sh"]).arg(scratch.path().join("target/debug")).succeeds();
        Self { scratch, checkout }
    }

    fn install(&self, root: &str) -> Command {
        let mut cargo = command("cargo", &self.scratch);
        cargo.args(["install", "--locked", "--debug", "--target-dir", "target", "--root", root, "--config"]);
        cargo.arg(self.scratch.path().join("profiles.toml")).env("CARGO_INCREMENTAL", "0");
        cargo
    }

    /// Removes the repository, and the clones that cargo keeps of it.
    fn remove_checkouts(&self) {
        fs::remove_dir_all(&self.checkout).unwrap();
        let prefix = format!("{}-", self.checkout.file_name().unwrap().display()).to_lowercase();
        for cache in ["git/db", "git/checkouts"] {
            for entry in fs::read_dir(cargo_home().join(cache)).into_iter().flatten().map(Result::unwrap) {
                if entry.file_name().to_string_lossy().to_lowercase().starts_with(&prefix) {
                    fs::remove_dir_all(entry.path()).unwrap();
                }
            }
        }
    }
}
