//! Decides which Itanium-mangled symbols are the same under llvm-cxxmap's rules.
//!
//! A symbol is parsed into a tree whose equal subtrees are one node, so a substitution (`S_`, `S0_`) and the text that
//! it stands for cannot be told apart. A rule redirects one node to another, and with it every tree built later.
//! The grammar is that of the Itanium C++ ABI, section 5.1.

mod expressions;
mod names;
mod types;

use std::collections::HashMap;

use anyhow::{Context, Result, bail};

/// The deepest nesting in a symbol that is parsed. A deeper symbol matches only itself.
const MAX_DEPTH: usize = 256;

/// What the two sides of a rule are.
#[derive(Clone, Copy)]
pub enum Fragment {
    Name,
    Type,
    Encoding,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Node(usize);

/// A symbol, up to the rules.
pub struct Identity {
    pub node: Node,
    /// Thunk offsets and the numbers of local entities, which llvm-cxxmap disregards.
    pub numbering: String,
}

#[derive(Default)]
pub struct Equivalences {
    /// By kind, text and children.
    nodes: HashMap<(&'static str, String, Vec<Node>), Node>,
    states: Vec<State>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Free,
    /// Other nodes are built on it, so it is too late to redirect it.
    Child,
    Redirected(Node),
}

impl Equivalences {
    pub fn add_rule(&mut self, kind: Fragment, first: &str, second: &str) -> Result<()> {
        let mut parse = |text: &str| {
            let mut parser = Parser::new(self, text);
            let (node, what) = match kind {
                Fragment::Name if text == "St" => (parser.eat("St").then(|| parser.identifier("std")), "name"),
                // A substitution may name a template without its arguments.
                Fragment::Name if text.starts_with('S') => (parser.r#type(), "name"),
                Fragment::Name => (parser.name(), "name"),
                Fragment::Type => (parser.r#type(), "type"),
                Fragment::Encoding => (parser.encoding(), "encoding"),
            };
            node.filter(|_| parser.rest.is_empty()).with_context(|| format!("`{text}` is not a mangled {what}"))
        };
        match (parse(first)?, parse(second)?) {
            (a, b) if a == b => {}
            (a, b) | (b, a) if self.states[a.0] == State::Free => self.states[a.0] = State::Redirected(b),
            _ => bail!("`{first}` and `{second}` are both parts of earlier rules: move this rule above those"),
        }
        Ok(())
    }

    /// A symbol that is not mangled counts as a plain name, so that `encoding 6memcpy 7memmove` applies to it.
    pub fn identify(&mut self, symbol: &str) -> Option<Identity> {
        let mut parser = Parser::new(self, symbol);
        let node = if parser.eat("_Z") || parser.eat("__Z") {
            let encoding = parser.encoding()?;
            match parser.rest {
                "" => encoding,
                suffix if suffix.starts_with('.') => parser.node("suffix", suffix, &[encoding]),
                _ => return None,
            }
        } else {
            parser.identifier(symbol)
        };
        Some(Identity { node, numbering: parser.numbering })
    }
}

struct Parser<'a> {
    equivalences: &'a mut Equivalences,
    rest: &'a str,
    substitutions: Vec<Node>,
    numbering: String,
    depth: usize,
    /// The `const` and `&` of the last nested name. They belong to the function, so that a rule for the name applies.
    qualifiers: &'a str,
    /// In the type of a conversion operator, template arguments belong to the operator.
    in_conversion: bool,
}

impl<'a> Parser<'a> {
    fn new(equivalences: &'a mut Equivalences, rest: &'a str) -> Self {
        let (substitutions, numbering) = Default::default();
        Self { equivalences, rest, substitutions, numbering, depth: 0, qualifiers: "", in_conversion: false }
    }

    fn node(&mut self, kind: &'static str, text: &str, children: &[Node]) -> Node {
        let Equivalences { nodes, states } = &mut *self.equivalences;
        let mut node = *nodes.entry((kind, text.to_owned(), children.to_vec())).or_insert_with(|| {
            children.iter().for_each(|child| states[child.0] = State::Child);
            states.push(State::Free);
            Node(states.len() - 1)
        });
        while let State::Redirected(target) = states[node.0] {
            node = target;
        }
        node
    }

    fn identifier(&mut self, text: &str) -> Node {
        self.node("identifier", text, &[])
    }

    /// Makes `node` the next that a substitution can refer to.
    fn remember(&mut self, node: Node) -> Node {
        self.substitutions.push(node);
        node
    }

    /// Runs one of the productions that every cycle in the grammar passes through.
    fn nested(&mut self, parse: impl FnOnce(&mut Self) -> Option<Node>) -> Option<Node> {
        self.depth += 1;
        let node = if self.depth <= MAX_DEPTH { parse(self) } else { None };
        self.depth -= 1;
        node
    }

    fn ahead(&self) -> &'a [u8] {
        self.rest.as_bytes()
    }

    fn eat(&mut self, prefix: &str) -> bool {
        self.rest.strip_prefix(prefix).map(|rest| self.rest = rest).is_some()
    }

    fn expect(&mut self, prefix: &str) -> Option<()> {
        self.eat(prefix).then_some(())
    }

    fn take(&mut self, length: usize) -> Option<&'a str> {
        let (taken, rest) = self.rest.split_at_checked(length)?;
        self.rest = rest;
        Some(taken)
    }

    fn take_while(&mut self, wanted: impl Fn(char) -> bool) -> &'a str {
        let (taken, rest) = self.rest.split_at(self.rest.find(|c| !wanted(c)).unwrap_or(self.rest.len()));
        self.rest = rest;
        taken
    }

    /// The text up to `end`, which is consumed too.
    fn take_until(&mut self, end: char) -> Option<&'a str> {
        let (taken, rest) = self.rest.split_once(end)?;
        self.rest = rest;
        Some(taken)
    }

    fn digits(&mut self) -> &'a str {
        self.take_while(|c| c.is_ascii_digit())
    }

    /// Items up to `end`, which is consumed too.
    fn list(&mut self, end: &str, item: impl Fn(&mut Self) -> Option<Node>) -> Option<Node> {
        let mut items = Vec::new();
        while !self.eat(end) {
            items.push(item(self)?);
        }
        Some(self.node("list", "", &items))
    }

    /// A node for the next `length` characters and the parts that follow them.
    fn compound(&mut self, kind: &'static str, length: usize, parts: &[Production<'a>]) -> Option<Node> {
        let code = self.take(length)?;
        let children = parts.iter().map(|part| part(self)).collect::<Option<Vec<_>>>()?;
        Some(self.node(kind, code, &children))
    }

    fn end(&mut self) -> Option<Node> {
        self.expect("E").map(|()| self.node("end", "", &[]))
    }

    /// A number or other text that `_` closes.
    fn index(&mut self) -> Option<Node> {
        self.take_until('_').map(|text| self.node("index", text, &[]))
    }
}

type Production<'a> = fn(&mut Parser<'a>) -> Option<Node>;
