//! Everything that knows cargo: its flags, a project's layout, building, and running what was built.

mod flags;
mod project;

pub use flags::Flags;
pub use project::last_run_folder;
