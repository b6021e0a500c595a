//! The productions for types and template arguments.

use super::{Node, Parser};

impl Parser<'_> {
    pub(super) fn r#type(&mut self) -> Option<Node> {
        self.nested(|parser| {
            let node = match parser.ahead() {
                // Built-in types and substitutions are the only types that cannot be substituted.
                [b'a'..=b'j' | b'l'..=b'o' | b's' | b't' | b'v'..=b'z', ..] => {
                    return parser.compound("built-in", 1, &[]);
                }
                [b'D', b'a' | b'c'..=b'f' | b'h' | b'i' | b'n' | b's' | b'u', ..] => {
                    return parser.compound("built-in", 2, &[]);
                }
                [b'D', b'F', b'1', b'6', b'b', ..] => return parser.compound("built-in", 5, &[]),
                [b'D', b'F' | b'B' | b'U', ..] => return parser.compound("built-in", 2, &[Self::dimension]),
                [b'S', next, ..] if *next != b't' => {
                    let substituted = parser.substitution()?;
                    if !parser.at_own_arguments() {
                        return Some(substituted);
                    }
                    parser.with_arguments(substituted)
                }
                _ => parser.substitutable_type(),
            }?;
            Some(parser.remember(node))
        })
    }

    fn substitutable_type(&mut self) -> Option<Node> {
        match self.ahead() {
            _ if self.at_function_type() => self.function_type(),
            [b'r' | b'V' | b'K' | b'U', ..] => self.qualified_type(),
            [b'P' | b'R' | b'O' | b'C' | b'G', ..] => self.compound("type", 1, &[Self::r#type]),
            [b'A', ..] => self.compound("type", 1, &[Self::dimension, Self::r#type]),
            [b'M', ..] => self.compound("type", 1, &[Self::r#type, Self::r#type]),
            [b'u', ..] => self.compound("type", 1, &[Self::simple_id]),
            [b'D', b'p', ..] => self.compound("type", 2, &[Self::r#type]),
            [b'D', b'v', ..] => self.compound("type", 2, &[Self::dimension, Self::r#type]),
            [b'D', b't' | b'T', ..] => self.decltype(),
            [b'D', b'k' | b'K', ..] | [b'T', b's' | b'u' | b'e', ..] => self.compound("type", 2, &[Self::name]),
            [b'T', ..] => {
                let parameter = self.template_parameter()?;
                if !self.at_own_arguments() {
                    return Some(parameter);
                }
                self.remember(parameter);
                self.with_arguments(parameter)
            }
            _ => self.name(),
        }
    }

    fn at_own_arguments(&self) -> bool {
        self.rest.starts_with('I') && !self.in_conversion
    }

    fn at_function_type(&self) -> bool {
        let unqualified = self.rest.trim_start_matches(['r', 'V', 'K']).as_bytes();
        matches!(unqualified, [b'F', ..] | [b'D', b'o' | b'O' | b'w' | b'x', ..])
    }

    /// All the qualifiers of a type make one substitution.
    fn qualified_type(&mut self) -> Option<Node> {
        if self.rest.starts_with('U') {
            return self.nested(|parser| parser.compound("type", 1, &[Self::simple_id, Self::qualified_type]));
        }
        let qualifiers = self.take_while(|c| "rVK".contains(c));
        let inner = self.r#type()?;
        Some(if qualifiers.is_empty() { inner } else { self.node("type", qualifiers, &[inner]) })
    }

    fn function_type(&mut self) -> Option<Node> {
        let qualifiers = self.take_while(|c| "rVK".contains(c));
        let exceptions = self.list("F", |parser| match parser.ahead() {
            [b'D', b'o' | b'x', ..] => parser.compound("exceptions", 2, &[]),
            [b'D', b'O', ..] => parser.compound("exceptions", 2, &[Self::expression, Self::end]),
            [b'D', b'w', ..] => parser.compound("exceptions", 2, &[|p| p.list("E", Self::r#type)]),
            _ => None,
        })?;
        self.eat("Y");
        let signature = self.list("E", |parser| match parser.ahead() {
            [b'R' | b'O', b'E', ..] => parser.compound("reference", 1, &[]),
            _ => parser.r#type(),
        })?;
        Some(self.node("function type", qualifiers, &[exceptions, signature]))
    }

    /// The length of an array or the width of a number, with its `_`.
    fn dimension(&mut self) -> Option<Node> {
        match self.ahead() {
            [b'0'..=b'9' | b'_', ..] => self.index(),
            _ => self.expression().filter(|_| self.eat("_")),
        }
    }

    pub(super) fn decltype(&mut self) -> Option<Node> {
        self.compound("type", 2, &[Self::expression, Self::end])
    }

    pub(super) fn template_parameter(&mut self) -> Option<Node> {
        match self.ahead() {
            [b'T', b'L', ..] => self.compound("parameter", 2, &[Self::index, Self::index]),
            [b'T', b'0'..=b'9' | b'_', ..] => self.compound("parameter", 1, &[Self::index]),
            _ => None,
        }
    }

    pub(super) fn simple_id(&mut self) -> Option<Node> {
        let name = self.source_name()?;
        self.with_arguments(name)
    }

    /// `name` with the template arguments that follow, if any do.
    pub(super) fn with_arguments(&mut self, name: Node) -> Option<Node> {
        if !self.rest.starts_with('I') {
            return Some(name);
        }
        let arguments = self.template_arguments()?;
        Some(self.node("instance", "", &[name, arguments]))
    }

    pub(super) fn template_arguments(&mut self) -> Option<Node> {
        self.expect("I")?;
        let outer = std::mem::replace(&mut self.in_conversion, false);
        let arguments = self.list("E", Self::template_argument);
        self.in_conversion = outer;
        arguments
    }

    pub(super) fn template_argument(&mut self) -> Option<Node> {
        self.nested(|parser| match parser.ahead() {
            [b'X', ..] => parser.compound("argument", 1, &[Self::expression, Self::end]),
            // Older gcc opens a pack with `I`.
            [b'J' | b'I', ..] => parser.take(1).and_then(|_| parser.list("E", Self::template_argument)),
            [b'Q', ..] => parser.compound("requires", 1, &[Self::expression]),
            [b'L', ..] => parser.literal(),
            _ if parser.at_parameter_declaration() => parser.parameter_declaration(),
            _ => parser.r#type(),
        })
    }

    pub(super) fn at_parameter_declaration(&self) -> bool {
        matches!(self.ahead(), [b'T', b'y' | b'k' | b'n' | b't' | b'p', ..])
    }

    pub(super) fn parameter_declaration(&mut self) -> Option<Node> {
        self.nested(|parser| match parser.ahead() {
            [b'T', b'y', ..] => parser.compound("declaration", 2, &[]),
            [b'T', b'k', ..] => parser.compound("declaration", 2, &[Self::name]),
            [b'T', b'n', ..] => parser.compound("declaration", 2, &[Self::r#type]),
            [b'T', b't', ..] => parser.compound("declaration", 2, &[|p| p.list("E", Self::template_argument)]),
            [b'T', b'p', ..] => parser.compound("declaration", 2, &[Self::parameter_declaration]),
            _ => None,
        })
    }
}
