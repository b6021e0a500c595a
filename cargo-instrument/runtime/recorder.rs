//! What a thread's probes tell as frames open and close. The recorder of a trace writes events, and that of the `time`
//! probe adds up.

use crate::layout::Dropped;
use crate::shadow::ShadowStack;

/// How the innermost frame ends.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    /// It returns now, or makes a tail call into a function with probes.
    Exit,
    /// It jumps to code without probes, whose return will not be seen.
    UnseenTailCall,
    /// It is found to have been left by a panic, an exception or `longjmp`.
    Unwound,
}

pub trait Recorder {
    /// Takes room in the profile if this is the thread's first probe. Returns false if nothing more can be recorded.
    unsafe fn begin(&mut self, shadow: &mut ShadowStack) -> bool;
    unsafe fn stop(&mut self, shadow: &mut ShadowStack, cause: Dropped);
    unsafe fn close(&mut self, shadow: &mut ShadowStack, ending: Ending);
    /// The innermost frame goes on in code without probes, until a checkpoint closes it.
    unsafe fn linger(&mut self, _shadow: &mut ShadowStack) {}
    /// Some of the open frames are about to be left.
    unsafe fn throw(&mut self, shadow: &mut ShadowStack);
    /// Repairs the state after a signal handler interrupted a probe and left by `siglongjmp`.
    unsafe fn settle(&mut self, shadow: &mut ShadowStack);
}
