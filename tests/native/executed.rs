//! How often each instruction of an unmodified program runs, by tools that emulate it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use crate::workshop::Workshop;

/// Counts by link-time address.
pub type Executed = BTreeMap<u64, u64>;

fn hex(text: &str) -> u64 {
    u64::from_str_radix(text.trim_start_matches("0x"), 16).unwrap()
}

/// The words before a command line that make callgrind write `callgrind.out`.
pub const CALLGRIND: &str = "valgrind -q --tool=callgrind --callgrind-out-file=callgrind.out --dump-instr=yes \
     --dump-line=no --compress-pos=no --compress-strings=no --skip-plt=no --vex-guest-chase=no";

/// Reads what callgrind found for one file. It counts each round of a repeated instruction, so those are left out.
pub fn by_callgrind(shop: &Workshop, program: &str) -> (Executed, BTreeSet<u64>) {
    let (mut executed, mut in_program) = (Executed::new(), false);
    let text = std::fs::read_to_string(shop.path("callgrind.out")).unwrap();
    let mut lines = text.lines();
    while let Some(line) = lines.next() {
        if let Some(object) = line.strip_prefix("ob=") {
            in_program = Path::new(object).ends_with(program);
        } else if line.starts_with("calls=") {
            // The next line is the cost of the callee.
            lines.next();
        } else if let Some((address, count)) = line.split_once(' ').filter(|_| in_program && line.starts_with("0x")) {
            *executed.entry(hex(address)).or_default() += count.parse::<u64>().unwrap();
        }
    }
    let listing = shop.sh(&format!("llvm-objdump-19 -d --no-show-raw-insn {program}")).stdout;
    let repeated = listing
        .lines()
        .filter_map(|line| line.split_once(':'))
        .filter(|(_, text)| text.trim_start().starts_with("rep"));
    (executed, repeated.map(|(address, _)| hex(address.trim())).collect())
}

/// Runs an AArch64 program with fixed addresses, one instruction at a time.
pub fn by_qemu(shop: &Workshop, program: &str) -> Executed {
    let emulator = "qemu-aarch64 -L /usr/aarch64-linux-gnu -cpu max,pauth-impdef=on";
    shop.sh(&format!("{emulator} -singlestep -d exec,nochain -dfilter 0x200000..0x7fffff -D steps ./{program}"));
    let mut executed = Executed::new();
    for line in std::fs::read_to_string(shop.path("steps")).unwrap().lines() {
        *executed.entry(hex(line.split('/').nth(1).unwrap())).or_default() += 1;
    }
    executed
}
