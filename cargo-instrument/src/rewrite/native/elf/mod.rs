//! Writes an ELF file back, with patches in its code and three more segments.

mod dynamic;
mod image;
mod layout;
mod notes;
mod output;
mod strip;
mod symbols;
mod tail;
mod write;

pub use self::dynamic::Import;
pub use self::image::Image;
pub use self::layout::Layout;
pub use self::symbols::NewSymbol;
pub use self::write::{ADDED_CODE, Additions, finish};
