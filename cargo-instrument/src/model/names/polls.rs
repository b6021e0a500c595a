//! Async Rust. The compiler splits an `async fn` into a function of that name, which only makes the future, and a
//! function that polls it, which does the work and is mangled as a closure.

use serde::{Deserialize, Serialize};

use super::path::outside_brackets;

/// The start of the name of the function that a future calls if it is polled once too often.
pub const RESUMED_PANIC: &str = "panic_const_async_fn_resumed";

/// What a poll function is the body of.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Poll {
    Fn,
    Block,
}

/// A name whose last part is in braces, such as `app::serve::{{closure}}`.
pub struct Nested<'a> {
    pub parent: &'a str,
    pub mark: &'a str,
    /// Generic arguments, which debug information adds to a legacy name.
    pub arguments: &'a str,
}

impl<'a> Nested<'a> {
    pub fn of(name: &'a str) -> Option<Self> {
        if !name.contains("::{") {
            return None;
        }
        let open = outside_brackets(name).filter(|&offset| name.as_bytes()[offset] == b'{').last()?;
        let close = open + outside_brackets(&name[open..]).nth(1)?;
        let nested =
            Self { parent: name[..open].strip_suffix("::")?, mark: &name[open..=close], arguments: &name[close + 1..] };
        (nested.arguments.is_empty() || nested.arguments.starts_with('<')).then_some(nested)
    }

    /// Under either mangling.
    pub fn is_closure(&self) -> bool {
        self.mark == "{{closure}}" || self.mark.starts_with("{closure#")
    }

    /// An `async fn` has nothing in it but its poll function, and is itself no closure.
    pub fn may_be_async_fn(&self) -> bool {
        matches!(self.mark, "{{closure}}" | "{closure#0}") && Nested::of(self.parent).is_none()
    }
}

impl Poll {
    /// From the name that rustc gives a function in DWARF, such as `{async_fn#0}`.
    pub fn of_debug_name(name: &[u8]) -> Option<Self> {
        let kind = name.strip_prefix(b"{async_")?;
        let is_block = kind.starts_with(b"block#") || kind.starts_with(b"closure#");
        if kind.starts_with(b"fn#") { Some(Self::Fn) } else { is_block.then_some(Self::Block) }
    }

    /// From the name of a source function, which ends as DWARF's does.
    pub fn of_source_name(name: &str) -> Option<Self> {
        Self::of_debug_name(Nested::of(name)?.mark.as_bytes())
    }

    /// The name that the user knows a poll function by.
    pub fn rename(self, name: &str) -> String {
        let Some(Nested { parent, mark, arguments }) = Nested::of(name) else { return name.to_owned() };
        let number = mark.find('#').map_or("}", |start| &mark[start..]);
        match self {
            Self::Fn => [parent, arguments].concat(),
            Self::Block => [parent, "::{async_block", number, arguments].concat(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_poll_function_takes_the_name_of_its_async_fn() {
        for (poll, name, renamed) in [
            (Poll::Fn, "app::serve::{{closure}}", "app::serve"),
            (
                Poll::Fn,
                "<app::S<app::f::{closure#1}>>::get::<u8>::{closure#0}",
                "<app::S<app::f::{closure#1}>>::get::<u8>",
            ),
            (Poll::Fn, "app::get::{async_fn#0}<app::f::{closure_env#0}>", "app::get<app::f::{closure_env#0}>"),
            (Poll::Block, "app::main::{{closure}}::{{closure}}", "app::main::{{closure}}::{async_block}"),
            (Poll::Block, "app::main::{closure#2}", "app::main::{async_block#2}"),
            (Poll::Fn, "drop_in_place<app::f::{{closure}}>", "drop_in_place<app::f::{{closure}}>"),
        ] {
            assert_eq!(poll.rename(name), renamed);
        }
    }
}
