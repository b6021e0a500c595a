//! Finds functions by an exact name, as lists and profiles give them.

use std::cell::OnceCell;
use std::collections::HashMap;

use crate::model::function::Function;
use crate::model::names;
use crate::model::patterns::Spellings;

type Positions<'a> = HashMap<&'a str, Vec<usize>>;

/// Answers with positions in the spellings: those of the artifact's functions, and then any of source functions.
/// Its tables are built when they are first needed.
pub(super) struct Index<'a> {
    pub functions: &'a [Function],
    spellings: &'a [Spellings<'a>],
    by_symbol: OnceCell<Positions<'a>>,
    by_name: OnceCell<Positions<'a>>,
}

impl<'a> Index<'a> {
    pub fn new(functions: &'a [Function], spellings: &'a [Spellings<'a>]) -> Self {
        Self { functions, spellings, by_symbol: OnceCell::new(), by_name: OnceCell::new() }
    }

    /// The functions that a symbol or name means, in our spelling, BOLT's or Binaryen's.
    pub fn find(&self, text: &str) -> Vec<usize> {
        let exact = |text: &str| self.with_symbol(text).or_else(|| self.with_name(text)).map(<[usize]>::to_vec);
        let found = exact(text).or_else(|| self.bolt_local(text));
        found.or_else(|| exact(&names::unescape_binaryen(text))).unwrap_or_default()
    }

    pub fn with_symbol(&self, symbol: &str) -> Option<&[usize]> {
        self.by_symbol.get_or_init(|| self.table(Spellings::symbols)).get(symbol).map(Vec::as_slice)
    }

    pub fn with_name(&self, name: &str) -> Option<&[usize]> {
        self.by_name.get_or_init(|| self.table(Spellings::names)).get(name).map(Vec::as_slice)
    }

    /// BOLT's `name/N` and `name/file.c/N`: the `N`th local symbol of that name, by address, in all files or that one.
    pub fn bolt_local(&self, text: &str) -> Option<Vec<usize>> {
        let (rest, number) = text.rsplit_once('/')?;
        let nth = number.parse::<usize>().ok()?.checked_sub(1)?;
        let (symbol, file) = rest.split_once('/').map_or((rest, None), |(symbol, file)| (symbol, Some(file)));
        let mut named = self.with_symbol(symbol)?.to_vec();
        named.retain(|&position| position < self.functions.len());
        // A local that follows no file symbol has no unit either, and looks like a global.
        if file.is_some() || named.iter().any(|&position| self.functions[position].unit.is_some()) {
            let is_meant = |unit: &str| file.is_none_or(|file| file == unit);
            named.retain(|&position| self.functions[position].unit.as_deref().is_some_and(is_meant));
        }
        Some(vec![*named.get(nth)?])
    }

    fn table<I: Iterator<Item = &'a str>>(&self, texts: impl Fn(&'a Spellings<'a>) -> I) -> Positions<'a> {
        let mut table = Positions::with_capacity(self.spellings.len());
        for (position, spellings) in self.spellings.iter().enumerate() {
            for text in texts(spellings) {
                let positions = table.entry(text).or_default();
                if positions.last() != Some(&position) {
                    positions.push(position);
                }
            }
        }
        table
    }
}
