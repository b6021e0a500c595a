//! `shrink`: each test profiles a module, shrinks it, and runs the result against the original.

mod choice;
mod hosts;
mod programs;

use std::collections::BTreeMap;
use std::process::Command;

use support::Run;

use crate::folder::Folder;

impl Folder {
    /// Records in the folder `name` a profile of `script`, which has the module's bytes in `bytes`.
    fn record(&self, name: &str, flags: &[&str], script: &str) {
        self.rewrite("count", flags);
        std::fs::create_dir_all(self.path(name)).unwrap();
        self.script(script).env("INSTRUMENT_PROFILE_DIR", name).succeeds();
    }

    /// `line` is split at spaces.
    fn shrinking(&self, line: &str) -> Command {
        let mut tool = self.tool();
        tool.args(["shrink", "in.wasm"]).args(line.split(' '));
        tool
    }

    /// The names of a shrunk module's functions, joined by spaces, by why they stay or leave.
    fn reasons(&self, output: &str) -> BTreeMap<String, String> {
        let mut reasons = BTreeMap::<_, Vec<_>>::new();
        let map = support::read_json(self.path(&format!("{output}.symbols.json")));
        for function in map["functions"].as_array().unwrap() {
            let [reason, name] = ["reason", "name"].map(|field| function[field].as_str().unwrap());
            reasons.entry(reason.to_owned()).or_default().push(name);
        }
        reasons.into_iter().map(|(reason, names)| (reason, names.join(" "))).collect()
    }

    /// A stack trace, named by a shrunk module's symbol map.
    fn symbolicate(&self, output: &str, stack: &str) -> support::Outcome {
        self.write("stack.txt", stack);
        self.tool().args(["symbolicate", "stack.txt", "--wasm", &format!("{output}.symbols.json")]).succeeds()
    }
}
