//! Hooks that allocate and print, in a program that prints from two threads.

use std::ffi::c_void;

#[unsafe(no_mangle)]
pub extern "C" fn on_enter(function: *const c_void, _call_site: *const c_void) {
    let line = format!("enter {}", function == work as *const c_void);
    println!("{line}");
}

#[unsafe(no_mangle)]
pub extern "C" fn on_exit(function: *const c_void, _call_site: *const c_void) {
    eprintln!("exit {}", function == work as *const c_void);
}

#[inline(never)]
fn work(number: u64) -> u64 {
    std::hint::black_box(number) * 2
}

fn main() {
    std::hint::black_box([on_enter, on_exit]);
    println!("first {}", work(1));
    eprintln!("second {}", work(2));
    std::thread::spawn(|| println!("third {}", work(3))).join().unwrap();
}
