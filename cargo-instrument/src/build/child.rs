//! Runs a program in the foreground so that this process outlives it, and can then end the way it did.

use std::process::{Child, Command, ExitCode, ExitStatus};

pub use platform::{Supervisor, replace_with};

/// Ends this process by the signal that ended the child, or else gives the child's exit code.
pub fn exit_as(status: ExitStatus) -> ExitCode {
    platform::imitate(status);
    status.code().and_then(|code| u8::try_from(code).ok()).map_or(ExitCode::FAILURE, ExitCode::from)
}

#[cfg(unix)]
mod platform {
    use std::io::Result;
    use std::os::unix::process::{CommandExt, ExitStatusExt};
    use std::sync::Arc;
    use std::sync::atomic::{AtomicBool, Ordering};

    use nix::sys::resource::{Resource, setrlimit};
    use nix::sys::signal::{Signal, kill, raise};
    use nix::unistd::Pid;
    use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
    use signal_hook::iterator::SignalsInfo;
    use signal_hook::iterator::exfiltrator::WithOrigin;

    use super::{Child, Command, ExitCode, ExitStatus};

    /// While this lives, signals are for the child to answer.
    pub struct Supervisor {
        signals: SignalsInfo<WithOrigin>,
        retired: Arc<AtomicBool>,
        interrupted: bool,
    }

    impl Supervisor {
        pub fn new() -> Result<Self> {
            let signals = SignalsInfo::new([SIGCHLD])?;
            let retired = Arc::new(AtomicBool::new(false));
            for signal in [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2] {
                // A handler would undo `nohup`: a child inherits an ignored signal, but not a handled one.
                if !crate::io::files::is_ignored(signal) {
                    signals.add_signal(signal)?;
                    signal_hook::flag::register_conditional_default(signal, Arc::clone(&retired))?;
                }
            }
            Ok(Self { signals, retired, interrupted: false })
        }

        pub fn wait(&mut self, child: &mut Child) -> Result<ExitStatus> {
            loop {
                let status = child.try_wait()?;
                let arrived = if status.is_some() { self.signals.pending() } else { self.signals.wait() };
                for origin in arrived.filter(|origin| origin.signal != SIGCHLD) {
                    self.interrupted |= !matches!(origin.signal, SIGUSR1 | SIGUSR2);
                    // A terminal signals the child itself. Another process may have meant it, but knows only our id.
                    if status.is_none() && origin.process.is_some() {
                        kill(Pid::from_raw(child.id().cast_signed()), Signal::try_from(origin.signal)?)?;
                    }
                }
                if let Some(status) = status {
                    return Ok(status);
                }
            }
        }

        /// Whether the user has asked to stop.
        pub fn interrupted(&self) -> bool {
            self.interrupted
        }
    }

    impl Drop for Supervisor {
        fn drop(&mut self) {
            self.retired.store(true, Ordering::SeqCst);
        }
    }

    /// Runs the command as this process, so that whoever started us has the program itself to wait for and to signal.
    pub fn replace_with(command: &mut Command) -> Result<ExitCode> {
        Err(command.exec())
    }

    pub fn imitate(status: ExitStatus) {
        let Some(number) = status.signal() else { return };
        // Each step is a fallback for the one before. A core dump of this process would replace the child's.
        let _ = setrlimit(Resource::RLIMIT_CORE, 0, 0);
        let _ = signal_hook::low_level::emulate_default_handler(number);
        let _ = Signal::try_from(number).and_then(raise);
        std::process::exit(128 + number);
    }
}

#[cfg(not(unix))]
mod platform {
    use std::io::Result;

    use super::{Child, Command, ExitCode, ExitStatus};

    /// `STATUS_CONTROL_C_EXIT`
    const INTERRUPTED: u32 = 0xC000_013A;

    /// The console sends Ctrl-C to the child itself, and there are no other signals to pass on.
    pub struct Supervisor(Option<ExitStatus>);

    impl Supervisor {
        pub fn new() -> Result<Self> {
            Ok(Self(None))
        }

        pub fn wait(&mut self, child: &mut Child) -> Result<ExitStatus> {
            Ok(*self.0.insert(child.wait()?))
        }

        /// Whether the user has asked to stop.
        pub fn interrupted(&self) -> bool {
            self.0.and_then(|status| status.code()) == Some(INTERRUPTED.cast_signed())
        }
    }

    pub fn replace_with(command: &mut Command) -> Result<ExitCode> {
        command.status().map(super::exit_as)
    }

    pub fn imitate(status: ExitStatus) {
        // An `ExitCode` holds only a byte.
        if let Some(code) = status.code().filter(|&code| u8::try_from(code).is_err()) {
            std::process::exit(code);
        }
    }
}
