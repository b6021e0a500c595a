//! The runtime's own list of a thread's open calls. From it a probe can tell which frames an exception or `longjmp`
//! has left.

use core::mem::offset_of;

use crate::settings::exit::TAIL_CALL;
use crate::settings::{NEAR_FRAME, SMALLEST_PAGE, frame};
use crate::stack::OwnStack;
use crate::tree::Path;
use crate::{arch, linux, memory};

/// It has `depth` frames in use and room for `capacity`. One more lies before the first, and stands for its caller.
#[repr(C)]
pub struct ShadowStack {
    pub frames: *mut Frame,
    pub depth: usize,
    pub capacity: usize,
}

#[repr(C)]
pub struct Frame {
    /// Its counter, with [`TAIL_CALL`] added once the call goes on in code without probes.
    pub function: u64,
    /// The stack pointer at the function's entry.
    pub stack: usize,
    pub return_address: usize,
    /// The rest is for the `time` probe. `state` has bits of [`crate::settings::call`].
    pub path: *mut Path,
    pub start: u64,
    pub state: u64,
}

const _: () = {
    assert!(offset_of!(Frame, function) == frame::FUNCTION as usize);
    assert!(offset_of!(Frame, stack) == frame::STACK as usize);
    assert!(offset_of!(Frame, return_address) == frame::RETURN_ADDRESS as usize);
    assert!(offset_of!(Frame, path) == frame::PATH as usize);
    assert!(offset_of!(Frame, start) == frame::START as usize);
    assert!(offset_of!(Frame, state) == frame::STATE as usize);
    assert!(size_of::<Frame>() == frame::SIZE as usize);
};

impl Frame {
    pub fn counter(&self) -> u64 {
        self.function & !u64::from(TAIL_CALL)
    }

    pub fn is_in_tail_call(&self) -> bool {
        self.function != self.counter()
    }

    #[inline(always)]
    pub fn is(&self, function: u32, stack: usize) -> bool {
        self.stack == stack && self.function == u64::from(function)
    }

    /// Whether an entry at `stack` shows that this frame has ended, provided that both are on the same stack.
    #[inline(always)]
    pub unsafe fn may_be_gone(&self, stack: usize, own: &OwnStack) -> bool {
        self.stack <= stack
            || (self.stack - stack < NEAR_FRAME as usize
                && own.can_read(self.stack, stack)
                && !arch::holds_return_address(stack..self.stack, self.return_address))
    }
}

impl ShadowStack {
    #[inline(always)]
    pub unsafe fn frame(&self, depth: usize) -> *mut Frame {
        self.frames.add(depth)
    }

    #[inline(always)]
    pub unsafe fn innermost(&self) -> *mut Frame {
        self.frame(self.depth).sub(1)
    }

    /// Fills in the next frame. It is not open until the depth is raised.
    #[inline(always)]
    pub unsafe fn prepare(&mut self, function: u32, stack: usize, link_register: usize) {
        let frame = &mut *self.frame(self.depth);
        (frame.function, frame.stack) = (function.into(), stack);
        frame.return_address = arch::return_address(stack, link_register);
    }

    /// A signal handler that leaves by `siglongjmp` may see the stack between any two stores, so their order matters.
    #[inline(always)]
    pub unsafe fn set_depth(&mut self, depth: usize) {
        core::sync::atomic::compiler_fence(core::sync::atomic::Ordering::SeqCst);
        (&raw mut self.depth).write_volatile(depth);
    }

    #[cold]
    #[inline(never)]
    pub unsafe fn grow(&mut self) -> bool {
        let _blocked = linux::SignalsBlocked::new();
        let used = if self.capacity == 0 { 0 } else { (self.capacity + 1) * size_of::<Frame>() };
        let size = (2 * used).next_multiple_of(SMALLEST_PAGE).max(SMALLEST_PAGE);
        let Ok(grown) = memory::allocate(size, align_of::<Frame>()) else { return false };
        let old = self.frames.wrapping_sub(1).cast::<usize>();
        for word in 0..used / size_of::<usize>() {
            (grown as *mut usize).add(word).write_volatile(*old.add(word));
        }
        memory::free(old as usize, used);
        (self.frames, self.capacity) = ((grown as *mut Frame).add(1), size / size_of::<Frame>() - 1);
        true
    }
}
