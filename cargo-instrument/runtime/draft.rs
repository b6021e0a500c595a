//! Names a new profile. It is written as `NAME.iprof.part`, and gets its own name only once it is whole, so a process
//! that is killed meanwhile leaves nothing that readers would trip over.

use core::ffi::CStr;

use crate::file::{self, File};
use crate::linked::{resolve, settings};
use crate::linux::{self, Errno};
use crate::path::Path;

/// Extends `path` from a folder to the first free `<name>.<pid>[.<n>]<extension>` in it, makes `draft` that path with
/// `.part` added, and creates the latter. Holding the draft reserves the name, even against a process that has the
/// same id in another container.
pub unsafe fn create(path: &mut Path, extension: &CStr, draft: &mut Path) -> Result<File, Errno> {
    path.push(b'/');
    path.push_c_string(resolve(settings().name) as *const u8);
    path.push(b'.');
    path.push_number(linux::ask(linux::GETPID));
    let stem = path.length();
    let number_as = |path: &mut Path, number: usize| {
        path.truncate(stem);
        if number != 0 {
            path.push(b'.');
            path.push_number(number);
        }
        path.push_text(extension);
    };
    let mut number = first_free(|number| {
        number_as(path, number);
        !path.is_full() && file::exists(path.as_ptr())
    });
    loop {
        number_as(path, number);
        draft.truncate(0);
        draft.push_c_string(path.as_ptr());
        draft.push_text(c".part");
        if draft.is_full() {
            return Err(Errno::NAME_TOO_LONG);
        }
        match File::create_new(draft.as_ptr()) {
            Err(Errno::EXISTS) => {}
            Ok(_) if file::exists(path.as_ptr()) => file::remove(draft.as_ptr()),
            result => return result,
        }
        number += 1;
    }
}

/// The number after a run of taken ones that starts at 0. It takes logarithmic time, because a library that is loaded
/// again and again leaves a long run.
fn first_free(mut is_taken: impl FnMut(usize) -> bool) -> usize {
    let (mut low, mut high) = (0, 0);
    while is_taken(high) {
        (low, high) = (high + 1, 2 * high + 1);
    }
    while low < high {
        let middle = low + (high - low) / 2;
        if is_taken(middle) { low = middle + 1 } else { high = middle }
    }
    low
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_first_free_number_takes_few_tries() {
        for taken in (0..70).chain([100_000]) {
            let mut tries = 0;
            let found = super::first_free(|number| {
                tries += 1;
                number < taken
            });
            assert!(found == taken && tries <= 36, "{found} for {taken}, in {tries} tries");
        }
    }
}
