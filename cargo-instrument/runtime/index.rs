//! A hash table in private memory that finds the items of a tree by their first word. The fast path reads it too.

use crate::memory;
use crate::settings::{SMALLEST_PAGE, slot};

/// Zeroed memory is a table without slots, which must be [`Index::reset`] before a search.
#[repr(C)]
pub struct Index {
    pub slots: *mut Slot,
    /// The offset of the last slot in bytes. The slots are a power of two, and at most half are in use.
    pub mask: usize,
    pub used: usize,
}

/// It is free if its key is 0.
#[repr(C)]
pub struct Slot {
    key: u64,
    item: *mut u64,
}

const _: () =
    assert!(size_of::<Slot>() == slot::SIZE as usize && core::mem::offset_of!(Slot, item) == slot::ITEM as usize);

#[inline(always)]
fn first_offset(key: u64) -> usize {
    (key.wrapping_mul(slot::HASH_FACTOR) >> slot::HASH_SHIFT) as usize
}

impl Index {
    fn size(&self) -> usize {
        if self.slots.is_null() { 0 } else { self.mask + size_of::<Slot>() }
    }

    /// Empties it. Returns false if there is no memory.
    pub unsafe fn reset(&mut self) -> bool {
        let size = self.size();
        (0..size / size_of::<Slot>()).for_each(|slot| (&raw mut (*self.slots.add(slot)).key).write_volatile(0));
        self.used = 0;
        size != 0 || self.grow()
    }

    /// The slot that has the key, or else the one that it would go into.
    #[inline(always)]
    unsafe fn slot(&self, key: u64) -> *mut Slot {
        let mut offset = first_offset(key);
        loop {
            let slot = self.slots.byte_add(offset & self.mask);
            if (*slot).key == key || (*slot).key == 0 {
                return slot;
            }
            offset += size_of::<Slot>();
        }
    }

    /// Finds the usual key, which is in the first slot that a search tries.
    #[inline(always)]
    pub unsafe fn get_at_once(&self, key: u64) -> Option<*mut u64> {
        let slot = self.slots.byte_add(first_offset(key) & self.mask);
        ((*slot).key == key).then(|| (*slot).item)
    }

    #[inline(always)]
    pub unsafe fn get(&self, key: u64) -> Option<*mut u64> {
        let slot = self.slot(key);
        ((*slot).key != 0).then(|| (*slot).item)
    }

    /// Makes sure that one more key fits. Signals must be blocked.
    pub unsafe fn make_room(&mut self) -> bool {
        2 * (self.used + 1) * size_of::<Slot>() <= self.size() || self.grow()
    }

    pub unsafe fn insert(&mut self, key: u64, item: *mut u64) {
        let slot = self.slot(key);
        (&raw mut (*slot).item).write_volatile(item);
        (&raw mut (*slot).key).write_volatile(key);
        self.used += 1;
    }

    #[cold]
    #[inline(never)]
    unsafe fn grow(&mut self) -> bool {
        let (old, old_size) = (self.slots, self.size());
        let size = (2 * old_size).max(SMALLEST_PAGE);
        let Ok(slots) = memory::allocate(size, 64) else { return false };
        (self.slots, self.mask, self.used) = (slots as *mut Slot, size - size_of::<Slot>(), 0);
        for slot in (0..old_size / size_of::<Slot>()).map(|slot| &*old.add(slot)).filter(|slot| slot.key != 0) {
            self.insert(slot.key, slot.item);
        }
        memory::free(old as usize, old_size);
        true
    }
}
