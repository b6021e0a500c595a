//! What the rewriter tells the runtime. Both compile this file.

use super::layout::Header;

/// Threads are told apart by where their stacks are, which works before thread-local storage exists. Bits
/// `STACK_REGION_SHIFT..` of the stack pointer choose one of `STACK_REGIONS` regions.
pub const STACK_REGION_SHIFT: u32 = 18;
pub const STACK_REGIONS: usize = 1 << 16;

/// A field that names a place holds its distance from this structure, so that nothing needs relocating.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct Settings {
    /// The profile's header, but for the fields that depend on the run.
    pub header: Header,
    pub catalog: u64,
    /// The C string that the profile's name starts with.
    pub name: u64,
    /// One shard of private memory, for counting when there is no profile.
    pub spare_shard: u64,
    /// An empty function with the trace probe, for measuring the probe's cost.
    pub sample: u64,
    /// 0 in a program without a C library, whose threads have no thread pointer.
    pub has_thread_pointer: u64,
}
