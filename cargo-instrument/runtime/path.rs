//! Builds the profile's path, from the environment and the current folder.

use core::ffi::CStr;

use crate::file::File;
use crate::linux;

const CAPACITY: usize = 4096;
const VARIABLE: &[u8] = b"INSTRUMENT_PROFILE_DIR=";

/// A C string that remembers when it ran out of room.
pub struct Path {
    bytes: [u8; CAPACITY],
    length: usize,
}

impl Path {
    pub const EMPTY: Self = Self { bytes: [0; CAPACITY], length: 0 };

    pub fn as_ptr(&self) -> *const u8 {
        self.bytes.as_ptr()
    }

    pub fn length(&self) -> usize {
        self.length
    }

    pub fn is_full(&self) -> bool {
        self.length >= CAPACITY - 1
    }

    pub fn truncate(&mut self, length: usize) {
        self.length = length % CAPACITY;
        self.bytes[self.length] = 0;
    }

    pub fn push(&mut self, byte: u8) {
        if !self.is_full() {
            self.bytes[self.length] = byte;
            self.truncate(self.length + 1);
        }
    }

    #[inline(never)]
    pub unsafe fn push_c_string(&mut self, mut text: *const u8) {
        while *text != 0 {
            self.push(*text);
            text = text.add(1);
        }
    }

    pub fn push_text(&mut self, text: &CStr) {
        // SAFETY: it ends with a zero.
        unsafe { self.push_c_string(text.as_ptr().cast()) }
    }

    #[inline(never)]
    pub fn push_number(&mut self, number: usize) {
        if number >= 10 {
            self.push_number(number / 10);
        }
        self.push(b'0' + (number % 10) as u8);
    }

    /// Becomes the folder for profiles. It is absolute, because a trace reopens its file as it grows.
    pub unsafe fn set_to_profile_folder(&mut self, environment: *const *const u8) {
        static mut CHOSEN: Path = Path::EMPTY;
        let chosen = &raw mut CHOSEN;
        let mut search = Search { matched: 0, value: &mut *chosen };
        if environment.is_null() {
            search.in_initial_environment();
        } else {
            search.in_array(environment);
        }
        if (*chosen).bytes[0] != b'/' {
            match linux::call(linux::GETCWD, [self.bytes.as_mut_ptr() as usize, CAPACITY]) {
                Ok(length) if self.bytes[0] == b'/' => self.truncate(length - 1),
                _ => self.push(b'.'),
            }
            if (*chosen).length != 0 {
                self.push(b'/');
            }
        }
        self.push_c_string((*chosen).as_ptr());
    }
}

/// Picks the variable's value out of a stream of `NAME=VALUE` strings.
struct Search<'a> {
    /// How much of the current string matches, or `usize::MAX` if it does not.
    matched: usize,
    value: &'a mut Path,
}

impl Search<'_> {
    /// Returns true when the value is complete.
    fn feed(&mut self, byte: u8) -> bool {
        match (self.matched == VARIABLE.len(), byte) {
            (true, 0) => return true,
            (true, _) => self.value.push(byte),
            (false, 0) => self.matched = 0,
            (false, _) if VARIABLE.get(self.matched) == Some(&byte) => self.matched += 1,
            (false, _) => self.matched = usize::MAX,
        }
        false
    }

    unsafe fn in_array(&mut self, mut environment: *const *const u8) {
        while !(*environment).is_null() {
            let mut next = *environment;
            loop {
                if self.feed(*next) {
                    return;
                }
                if *next == 0 {
                    break;
                }
                next = next.add(1);
            }
            environment = environment.add(1);
        }
    }

    unsafe fn in_initial_environment(&mut self) {
        static mut BUFFER: [u8; CAPACITY] = [0; CAPACITY];
        let buffer = (&raw mut BUFFER).cast::<u8>();
        let Ok(file) = File::open(c"/proc/self/environ".as_ptr().cast(), File::READ) else { return };
        while let Ok(length @ 1..) = file.read(buffer as usize, CAPACITY) {
            if (0..length).any(|n| self.feed(*buffer.add(n))) {
                return;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn text(path: &Path) -> &str {
        CStr::from_bytes_until_nul(&path.bytes).unwrap().to_str().unwrap()
    }

    #[test]
    fn a_path_is_built_from_text_and_numbers() {
        let mut path = Path::EMPTY;
        path.push_text(c"app.");
        path.push_number(4090);
        assert_eq!(text(&path), "app.4090");
        path.truncate(4);
        path.push_number(0);
        assert_eq!(text(&path), "app.0");
    }

    #[test]
    fn a_path_that_is_too_long_says_so_and_stays_a_c_string() {
        let mut path = Path::EMPTY;
        (0..2 * CAPACITY).for_each(|_| path.push(b'a'));
        assert!(path.is_full());
        assert_eq!(text(&path).len(), CAPACITY - 1);
    }

    #[test]
    fn only_the_whole_name_of_the_variable_matches() {
        let mut value = Path::EMPTY;
        let mut search = Search { matched: 0, value: &mut value };
        let environment = b"MY_INSTRUMENT_PROFILE_DIR=a\0INSTRUMENT_PROFILE_DIRS=b\0INSTRUMENT_PROFILE_DIR=c=d\0E=f\0";
        assert!(environment.iter().any(|&byte| search.feed(byte)));
        assert_eq!(text(&value), "c=d");
    }
}
