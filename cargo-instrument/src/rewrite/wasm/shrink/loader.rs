//! Writes `OUT.mjs` for a module with deferred functions: the JavaScript that loads and links the rest files.

use percent_encoding::utf8_percent_encode;

use crate::formats::javascript::{Bundle, compact, template};
use crate::formats::maps::{self, LOADER_OPENING};
use crate::rewrite::wasm::splice::ESCAPED;

/// Each module after those that it imports. The last one's exports are the loader's.
fn modules(has_threads: bool) -> Vec<&'static str> {
    let mut modules = vec![template!("shrink/files.mjs"), template!("shrink/instances.mjs")];
    modules.extend(has_threads.then_some(template!("shrink/threads.mjs")));
    modules.push(template!("shrink/main.mjs"));
    modules
}

/// The URL of a file beside the output, relative to another such file.
pub fn url(output: &str, suffix: &str) -> String {
    format!("./{}{suffix}", utf8_percent_encode(output, ESCAPED))
}

/// It opens with what templates/shrink/build.d.mts declares. Bundlers recognise `new URL("…", import.meta.url)`, and
/// copy the file that it names.
pub fn generate(output: &str, marker: &str, files: usize, has_threads: bool) -> Vec<u8> {
    let rest = (1..=files).map(|number| format!("new URL(\"{}\", import.meta.url)", url(output, &maps::rest(number))));
    let (rest, namespace) = (Vec::from_iter(rest).join(", "), url(output, maps::LOADER));
    let modules = modules(has_threads);
    let code = compact(&Bundle { modules: &modules, internal: modules.len() - 1, separator: "\n" }.source());
    let text = format!(
        "{LOADER_OPENING} Load it before the application: it supplies one module's deferred functions.\n\
         const marker = \"{marker}\", namespace = \"{namespace}\", urls = [{rest}];\n\
         {code}\nexport {{ linkImported as {marker} }};\n"
    );
    text.into_bytes()
}
