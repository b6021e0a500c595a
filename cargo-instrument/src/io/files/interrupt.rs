//! Makes Ctrl-C remove half-made outputs, and wait while a set of outputs is being put in place.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, MutexGuard, Once, PoisonError};

static TEMPORARIES: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());
static CHILDREN: AtomicUsize = AtomicUsize::new(0);

/// The files to remove on an interrupt, which has no effect while the guard is held.
pub(super) fn temporaries() -> MutexGuard<'static, BTreeSet<PathBuf>> {
    static WATCH: Once = Once::new();
    WATCH.call_once(watch);
    TEMPORARIES.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Until the result is dropped, an interrupt does not end this process: a child gets it, and we end as that does.
pub fn leave_interrupts_to_child() -> impl Drop {
    struct Child;
    impl Drop for Child {
        fn drop(&mut self) {
            CHILDREN.fetch_sub(1, Ordering::SeqCst);
        }
    }
    drop(temporaries());
    CHILDREN.fetch_add(1, Ordering::SeqCst);
    Child
}

fn interrupted(end_process: impl FnOnce()) {
    if CHILDREN.load(Ordering::SeqCst) == 0 {
        let temporaries = temporaries();
        for path in temporaries.iter() {
            let _ = std::fs::remove_file(path);
        }
        end_process();
    }
}

/// If no handler can be installed, an interrupt only leaves a temporary file behind.
#[cfg(unix)]
fn watch() {
    use std::sync::Arc;

    use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGXFSZ};

    // Once this is caught, a write past `ulimit -f` fails as on a full disk. A child gets the default action back.
    if !is_ignored(SIGXFSZ) {
        let _ = signal_hook::flag::register(SIGXFSZ, Arc::default());
    }
    let signals = [SIGINT, SIGTERM, SIGHUP].into_iter().filter(|&signal| !is_ignored(signal));
    let Ok(mut signals) = signal_hook::iterator::Signals::new(signals) else { return };
    std::thread::spawn(move || {
        for signal in signals.forever() {
            interrupted(|| drop(signal_hook::low_level::emulate_default_handler(signal)));
        }
    });
}

/// What `nohup` or a shell's `&` has told us to ignore must stay ignored, for our children too.
#[cfg(unix)]
pub fn is_ignored(signal: std::ffi::c_int) -> bool {
    use nix::libc;
    // SAFETY: all zeros is a valid `sigaction`, and with no new action the call only fills it in.
    unsafe {
        let mut current: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut current) == 0 && current.sa_sigaction == libc::SIG_IGN
    }
}

#[cfg(windows)]
fn watch() {
    /// `STATUS_CONTROL_C_EXIT`
    const INTERRUPTED: i32 = 0xC000_013A_u32 as i32;
    let _ = ctrlc::set_handler(|| interrupted(|| std::process::exit(INTERRUPTED)));
}
