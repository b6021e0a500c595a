//! What a thread records with: a shadow stack, and the recorder that its probes use.

use core::mem::offset_of;

use crate::linked::settings;
use crate::recorder::Recorder;
use crate::settings::{chunk_use, thread};
use crate::shadow::ShadowStack;
use crate::timer::Timer;
use crate::track::Track;

#[repr(C)]
pub struct Writer {
    /// The stack pointer of the probe that is using the writer, or 0.
    pub busy: usize,
    pub shadow: ShadowStack,
    pub timer: Timer,
    pub track: Track,
}

const _: () = {
    const FIRST: usize = thread::BUSY as usize;
    assert!(FIRST + offset_of!(Writer, busy) == thread::BUSY as usize);
    assert!(FIRST + offset_of!(Writer, shadow.frames) == thread::FRAMES as usize);
    assert!(FIRST + offset_of!(Writer, shadow.depth) == thread::DEPTH as usize);
    assert!(FIRST + offset_of!(Writer, shadow.capacity) == thread::CAPACITY as usize);
    assert!(FIRST + offset_of!(Writer, timer.tree.opening) == thread::OPENING as usize);
    assert!(FIRST + offset_of!(Writer, timer.tree.index.slots) == thread::SLOTS as usize);
    assert!(FIRST + offset_of!(Writer, timer.tree.index.mask) == thread::SLOT_MASK as usize);
    assert!(FIRST + offset_of!(Writer, timer.unsorted) == thread::UNSORTED as usize);
    assert!(FIRST + offset_of!(Writer, timer.claimed) == thread::CLAIMED_MARK as usize);
    assert!(FIRST + offset_of!(Writer, track.next) == thread::NEXT as usize);
    assert!(FIRST + offset_of!(Writer, track.end) == thread::END as usize);
    assert!(FIRST + offset_of!(Writer, track.base_ticks) == thread::BASE_TICKS as usize);
    assert!(FIRST + offset_of!(Writer, track.floor) == thread::FLOOR as usize);
    assert!(FIRST + offset_of!(Writer, track.min_ticks) == thread::MIN_TICKS as usize);
};

/// One of a writer's recorders.
pub trait Held: Recorder {
    fn of(writer: &mut Writer) -> (&mut Self, &mut ShadowStack);
}

impl Held for Timer {
    #[inline(always)]
    fn of(writer: &mut Writer) -> (&mut Self, &mut ShadowStack) {
        (&mut writer.timer, &mut writer.shadow)
    }
}

impl Held for Track {
    #[inline(always)]
    fn of(writer: &mut Writer) -> (&mut Self, &mut ShadowStack) {
        (&mut writer.track, &mut writer.shadow)
    }
}

impl Writer {
    /// Hands it to another thread. The child of a `fork` is still inside its parent's frames.
    pub unsafe fn restart(&mut self, process: u32, thread: u32, keep_frames: bool) {
        self.busy = 0;
        if settings().chunk_use == chunk_use::TIME {
            self.timer.restart(&mut self.shadow, process, thread, keep_frames);
        } else {
            self.track.restart(process, thread);
        }
        if !keep_frames {
            self.shadow.depth = 0;
        }
    }
}
