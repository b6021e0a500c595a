//! The productions for encodings and names.

use super::{Node, Parser};

impl<'a> Parser<'a> {
    pub(super) fn encoding(&mut self) -> Option<Node> {
        self.nested(|parser| {
            if let [b'T' | b'G', ..] = parser.ahead() {
                return parser.special_name();
            }
            let mut parts = vec![parser.name()?];
            let qualifiers = parser.qualifiers;
            while !matches!(parser.ahead(), [] | [b'E' | b'.' | b'_', ..]) {
                parts.push(if parser.eat("Ua9enable_if") { parser.template_arguments() } else { parser.parameter() }?);
            }
            Some(if let [data] = parts[..] { data } else { parser.node("function", qualifiers, &parts) })
        })
    }

    /// A parameter's type, or the `requires` clause that may follow the last.
    fn parameter(&mut self) -> Option<Node> {
        match self.ahead() {
            [b'Q', ..] => self.compound("requires", 1, &[Self::expression]),
            _ => self.r#type(),
        }
    }

    fn special_name(&mut self) -> Option<Node> {
        match self.ahead() {
            [b'T', b'V' | b'T' | b'I' | b'S', ..] => self.compound("special", 2, &[Self::r#type]),
            [b'T', b'W' | b'H', ..] | [b'G', b'V', ..] => self.compound("special", 2, &[Self::name]),
            [b'T', b'A', ..] => self.compound("special", 2, &[Self::template_argument]),
            [b'T', b'C', ..] => self.compound("special", 2, &[Self::r#type, Self::numbered, Self::r#type]),
            [b'T', b'c', ..] => self.compound("special", 2, &[Self::call_offset, Self::call_offset, Self::encoding]),
            [b'T', b'h' | b'v', ..] => self.compound("special", 1, &[Self::call_offset, Self::encoding]),
            [b'G', b'R', ..] => self.compound("special", 2, &[Self::name, Self::numbered]),
            [b'G', b'T', b't' | b'n', ..] => self.compound("special", 3, &[Self::encoding]),
            _ => None,
        }
    }

    fn call_offset(&mut self) -> Option<Node> {
        match self.ahead() {
            [b'h', ..] => self.compound("offset", 1, &[Self::numbered]),
            [b'v', ..] => self.compound("offset", 1, &[Self::numbered, Self::numbered]),
            _ => None,
        }
    }

    /// A number that is kept out of the tree.
    fn numbered(&mut self) -> Option<Node> {
        let number = self.take_until('_').unwrap_or_default();
        self.numbering.extend([number, "_"]);
        Some(self.node("number", "", &[]))
    }

    pub(super) fn name(&mut self) -> Option<Node> {
        self.nested(|parser| match parser.ahead() {
            [b'N', ..] => parser.nested_name(),
            [b'Z', ..] => parser.local_name(),
            _ => {
                let scope = parser.eat("St").then(|| parser.identifier("std"));
                let substituted = scope.is_none() && parser.rest.starts_with('S');
                let mut name = if substituted { parser.substitution()? } else { parser.unqualified_name(scope)? };
                if !substituted && parser.rest.starts_with('I') {
                    parser.remember(name);
                }
                name = parser.with_arguments(name)?;
                parser.qualifiers = "";
                Some(name)
            }
        })
    }

    fn nested_name(&mut self) -> Option<Node> {
        self.expect("N")?;
        let qualifiers = self.take_while(|c| "rVKROH".contains(c));
        let mut name = None;
        while !self.eat("E") {
            let longer = match (self.ahead(), name) {
                ([b'S', ..], None) => {
                    name = Some(if self.eat("St") { self.identifier("std") } else { self.substitution()? });
                    continue;
                }
                ([b'T', ..], None) => self.template_parameter()?,
                ([b'D', b't' | b'T', ..], None) => self.decltype()?,
                ([b'I', ..], Some(template)) => self.with_arguments(template)?,
                _ => self.unqualified_name(name)?,
            };
            name = Some(self.remember(longer));
            self.eat("M");
        }
        // The whole name can be substituted only if it is a type.
        self.substitutions.pop()?;
        self.qualifiers = qualifiers;
        name
    }

    fn local_name(&mut self) -> Option<Node> {
        self.expect("Z")?;
        let function = self.encoding()?;
        self.expect("E")?;
        if self.eat("d") {
            self.numbered();
        }
        let entity = if self.eat("s") { self.node("string", "", &[]) } else { self.name()? };
        let discriminator = match self.ahead() {
            [b'_', b'0'..=b'9', ..] => self.take(2)?,
            [b'_', b'_', b'0'..=b'9', ..] => self.take(2).and_then(|_| self.take_until('_'))?,
            _ => "",
        };
        self.numbering.extend([discriminator, "_"]);
        Some(self.node("local", "", &[function, entity]))
    }

    pub(super) fn unqualified_name(&mut self, scope: Option<Node>) -> Option<Node> {
        if scope.is_some() {
            self.eat("F");
        }
        // Internal linkage is no part of the name.
        self.eat("L");
        let mut name = match self.ahead() {
            [b'1'..=b'9', ..] => self.source_name(),
            [b'U', b't' | b'b', ..] => self.compound("unnamed", 2, &[Self::index]),
            [b'U', b'l', ..] => self.compound("closure", 2, &[|p| p.list("E", Self::closure_parameter), Self::index]),
            [b'D', b'C', ..] => self.compound("bindings", 2, &[|p| p.list("E", Self::source_name)]),
            [b'C', b'I', ..] => self.compound("structor", 3, &[Self::name]),
            [b'C' | b'D', b'0'..=b'5', ..] => self.compound("structor", 2, &[]),
            _ => self.operator_name(),
        }?;
        while self.eat("B") {
            let tag = self.counted_text()?;
            name = self.node("tag", tag, &[name]);
        }
        Some(scope.map_or(name, |scope| self.node("scope", "", &[scope, name])))
    }

    fn closure_parameter(&mut self) -> Option<Node> {
        if self.at_parameter_declaration() { self.parameter_declaration() } else { self.parameter() }
    }

    pub(super) fn operator_name(&mut self) -> Option<Node> {
        match self.ahead() {
            [b'c', b'v', ..] => {
                let outer = std::mem::replace(&mut self.in_conversion, true);
                let name = self.compound("operator", 2, &[Self::r#type]);
                self.in_conversion = outer;
                name
            }
            [b'l', b'i', ..] | [b'v', b'0'..=b'9', ..] => self.compound("operator", 2, &[Self::source_name]),
            [b'a'..=b'z', b'a'..=b'z' | b'A'..=b'Z', ..] => self.compound("operator", 2, &[]),
            _ => None,
        }
    }

    pub(super) fn source_name(&mut self) -> Option<Node> {
        let text = self.counted_text()?;
        Some(self.identifier(if text.starts_with("_GLOBAL__N") { "(anonymous namespace)" } else { text }))
    }

    pub(super) fn counted_text(&mut self) -> Option<&'a str> {
        let length = self.digits().parse().ok().filter(|&length| length > 0)?;
        self.take(length)
    }

    pub(super) fn substitution(&mut self) -> Option<Node> {
        if let [b'S', b'a' | b'b' | b's' | b'i' | b'o' | b'd', ..] = self.ahead() {
            return self.compound("abbreviation", 2, &[]);
        }
        self.expect("S")?;
        let position = match self.take_until('_')? {
            "" => 0,
            digits => usize::from_str_radix(digits, 36).ok()?.checked_add(1)?,
        };
        self.substitutions.get(position).copied()
    }
}
