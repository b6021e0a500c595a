//! Measures speed and memory beside peers in one run: `cargo bench [-- GROUP…]`.

mod measure;
mod merge;
mod native;
mod page;
mod posts;
mod shrink;
mod symbolicate;
mod wasm;

fn main() {
    let wanted: Vec<String> = std::env::args().skip(1).filter(|arg| !arg.starts_with('-')).collect();
    let groups: [(&str, fn()); 8] = [
        ("native", native::run),
        ("zopfli", native::zopfli),
        ("wasm", wasm::run),
        ("shrink", shrink::run),
        ("symbolicate", symbolicate::run),
        ("merge", merge::run),
        ("posts", posts::run),
        ("page", page::run),
    ];
    for (name, run) in groups {
        if wanted.is_empty() || wanted.iter().any(|group| group == name) {
            println!("\n## {name}\n\n| Measure | Ours | Peer | Ratio |\n|---|---|---|---|");
            run();
        }
    }
}
