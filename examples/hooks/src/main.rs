//! Draws the calls of a merge sort as a tree, with hooks that are written in Rust.
//! Try `cargo instrument run --release`.

mod sort;

use std::cell::Cell;
use std::ffi::c_void;

thread_local! {
    static DEPTH: Cell<usize> = const { Cell::new(0) };
}

/// While a hook runs, its thread calls no hook, so it may allocate. It may print too, as long as the standard
/// library's own functions are not selected.
#[unsafe(no_mangle)]
extern "C" fn on_enter(function: *const c_void, _call_site: *const c_void) {
    let name = if function == sort::merge as *const c_void { "merge" } else { "sorted" };
    println!("{}{name}", "  ".repeat(DEPTH.replace(DEPTH.get() + 1)));
}

#[unsafe(no_mangle)]
extern "C" fn on_leave(_function: *const c_void, _call_site: *const c_void) {
    DEPTH.set(DEPTH.get() - 1);
}

fn main() {
    println!("{:?}", sort::sorted(&[3, 1, 2]));
}
