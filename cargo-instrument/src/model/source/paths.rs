//! The paths of source files. They are text from the machine that compiled them, and are never resolved on this one.

use super::Source;

/// Where Bazel's compilers claim to run.
const BAZEL_FOLDER: &str = "/proc/self/cwd";

/// `path` as seen from `folder`, without any `.` or `..` that can be taken out.
pub fn join(folder: &str, path: &str) -> String {
    let is_absolute = |path: &str| path.starts_with('/') || path.get(1..2) == Some(":");
    let folder = if is_absolute(path) { "" } else { folder };
    let whole = if folder.is_empty() { path.replace('\\', "/") } else { format!("{folder}/{path}").replace('\\', "/") };
    let whole = below(&whole, BAZEL_FOLDER).unwrap_or(&whole);
    let mut parts = Vec::new();
    for part in whole.split('/').filter(|part| !["", "."].contains(part)) {
        match parts.last() {
            Some(&last) if part == ".." && last != ".." => drop(parts.pop()),
            _ => parts.push(part),
        }
    }
    [if whole.starts_with('/') { "/" } else { "" }, &parts.join("/")].concat()
}

/// The rest of `path`, if it is in or below `folder`.
pub fn below<'a>(path: &'a str, folder: &str) -> Option<&'a str> {
    path.strip_prefix(folder)?.strip_prefix('/').filter(|_| !folder.is_empty())
}

impl Source {
    /// Makes the paths below `root` relative to it. The root is kept only if some are, so that it tells no more about
    /// the machine than the debug information does.
    pub fn set_root(&mut self, root: &str) {
        for file in &mut self.files {
            if let Some(relative) = below(&file.path, root) {
                (file.path, self.root) = (relative.to_owned(), Some(root.to_owned()));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn paths_are_joined_and_tidied() {
        for (folder, path, expected) in [
            ("/w/build", "../src/./a.c", "/w/src/a.c"),
            ("/w", "/usr/include//a.h", "/usr/include/a.h"),
            (".", "../../a.c", "../../a.c"),
            ("", "src/a.c", "src/a.c"),
            ("/proc/self/cwd", "./lib/a.c", "lib/a.c"),
            (r"C:\w", r"src\a.rs", "C:/w/src/a.rs"),
        ] {
            assert_eq!(super::join(folder, path), expected);
        }
    }
}
