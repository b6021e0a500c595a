//! What the native rewriter needs from an instruction set in order to write code.

use anyhow::Result;

use super::elf::Image;
use super::isa::Isa;
use super::job::{Job, Outcome};
use super::startup::Startup;
use super::text::Text;

pub trait Backend: Isa {
    /// Emits the code that starts the runtime and then goes on as the input would.
    fn emit_startup(&self, startup: &Startup, text: &mut Text) -> Result<()>;

    /// Emits the probes, and patches the input's code to reach them.
    fn instrument(&self, job: &Job, text: &mut Text, image: &mut Image) -> Result<Outcome>;
}
