//! Panics, catches, and prints backtraces from the panic and from a hook.

use std::backtrace::Backtrace;
use std::hint::black_box;

struct Guard;

impl Drop for Guard {
    fn drop(&mut self) {
        println!("dropped");
    }
}

#[inline(never)]
fn deepest(depth: u32) -> u32 {
    let _guard = Guard;
    assert!(depth < 3, "too deep");
    black_box(inlined(depth + 1))
}

#[inline(always)]
fn inlined(depth: u32) -> u32 {
    deepest(depth) + 1
}

#[unsafe(no_mangle)]
extern "C" fn on_enter(function: usize, _site: usize) {
    let text = format!("{function:x}");
    if function == deepest as *const () as usize && std::env::var_os("FROM_HOOK").is_some() && !text.is_empty() {
        // With `println!`, the standard library's functions would be skipped.
        std::fs::write("from-hook", Backtrace::force_capture().to_string()).unwrap();
        std::process::exit(0);
    }
}

fn main() {
    black_box(on_enter as extern "C" fn(usize, usize));
    println!("caught {}", std::panic::catch_unwind(|| deepest(black_box(0))).is_err());
    println!("joined {}", std::thread::spawn(|| deepest(black_box(2))).join().is_err());
}
