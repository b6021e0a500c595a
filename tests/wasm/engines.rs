//! The engines that run WASI commands and components.

use std::process::Command;

use support::{Run, installed};

use crate::folder::{Folder, host};

impl Folder {
    /// A folder for `PATH` that holds only this engine's program, `wasmtime` or `jco`.
    pub fn engine_folder(&self, engine: &str) -> std::path::PathBuf {
        let folder = self.path(&format!("{engine}-bin"));
        if std::fs::create_dir(&folder).is_ok() {
            let (setting, program, script) = if engine == "jco" {
                (String::new(), installed("node/bin/node"), installed("jco/node_modules/.bin/jco"))
            } else {
                let python =
                    self.command("python3").args(["-c", "import sys; print(sys.executable)"]).succeeds().stdout;
                let setting = format!("PYTHONPATH={}", installed("wasmtime").display());
                (setting, python.trim().into(), host("wasmtime-cli.py"))
            };
            let line = format!(r#"{setting} exec {} {} "$@""#, program.display(), script.display());
            support::write_script(folder.join(engine), &line);
        }
        folder
    }

    /// The engine with these arguments, which are separated by spaces.
    pub fn engine(&self, engine: &str, args: &str) -> Command {
        let mut command = self.command(self.engine_folder(engine).join(engine));
        command.args(args.split(' '));
        command
    }

    /// Every function and source function of the folder's profiles, with all that the report says of it.
    #[track_caller]
    pub fn take_counts(&self) -> [serde_json::Value; 2] {
        let report = self.report("json").json();
        self.remove_profiles();
        ["functions", "source_functions"].map(|list| report[list].clone())
    }
}
