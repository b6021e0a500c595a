//! The time since a thread's last event. A native probe cannot add it, so the reader does if the thread still runs.

use std::path::{Path, PathBuf};

use crate::formats::profile::layout::{Position, TreeHeader, parts};

/// A position, with the header of its chunk and the ELF number of the processor that wrote it.
pub struct Whereabouts {
    pub head: TreeHeader,
    pub machine: u64,
    pub position: Position,
}

impl Whereabouts {
    /// The index in its tree of the path that the thread is in, unless that was left by a throw or by `exit`.
    pub fn path(&self) -> Option<usize> {
        let number = parts(self.position.path).2 as usize;
        number.checked_sub(1).filter(|_| self.position.ticks != self.position.thrown_at)
    }
}

/// The moment at which a profile is read.
pub struct Observer {
    profile: Option<PathBuf>,
    /// This processor's ELF number and its counter.
    clock: Option<(u64, u64)>,
}

impl Observer {
    pub fn new(profile: &Path) -> Self {
        Self { profile: profile.canonicalize().ok(), clock: read_clock() }
    }

    /// `None` unless the thread runs on this machine, and has this very file mapped.
    pub fn ticks_since(&self, Whereabouts { head, machine, position }: &Whereabouts) -> Option<i64> {
        let (_, ticks) = self.clock.filter(|clock| clock.0 == *machine)?;
        let mappings = std::fs::read(format!("/proc/{}/task/{}/maps", position.process, position.thread)).ok()?;
        let line_end = [b" ", self.profile.as_ref()?.as_os_str().as_encoded_bytes(), b"\n"].concat();
        memchr::memmem::find(&mappings, &line_end)?;
        let now = ticks.checked_shl(position.fraction_bits.try_into().ok()?)?.wrapping_sub(head.cost);
        Some((now.wrapping_sub(position.ticks) as i64).max(0))
    }
}

/// No system clock is tied closely enough to the counter that the probes read.
fn read_clock() -> Option<(u64, u64)> {
    #[cfg(all(target_os = "linux", target_arch = "x86_64"))]
    // SAFETY: every x86-64 processor has the instruction.
    return Some((object::elf::EM_X86_64.0.into(), unsafe { std::arch::x86_64::_rdtsc() }));
    #[cfg(all(target_os = "linux", target_arch = "aarch64"))]
    {
        let ticks: u64;
        // SAFETY: Linux lets every program read the virtual counter.
        unsafe { std::arch::asm!("mrs {}, cntvct_el0", out(reg) ticks, options(nostack, nomem, preserves_flags)) };
        return Some((object::elf::EM_AARCH64.0.into(), ticks));
    }
    #[allow(unreachable_code)]
    None
}
