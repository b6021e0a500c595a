//! The productions for the expressions that appear in template arguments and `decltype`.

use super::{Node, Parser, Production};

impl<'a> Parser<'a> {
    pub(super) fn expression(&mut self) -> Option<Node> {
        self.nested(|parser| match parser.ahead() {
            [b'L', ..] => parser.literal(),
            [b'T', ..] => parser.template_parameter().and_then(|parameter| parser.with_arguments(parameter)),
            [b'f', b'p', b'T', ..] => parser.compound("expression", 3, &[]),
            [b'f', b'p', ..] | [b'f', b'L', b'0'..=b'9', ..] => parser.compound("expression", 2, &[Self::index]),
            [b'p', b'p', b'_', ..] | [b'm', b'm', b'_', ..] => parser.compound("expression", 3, &[Self::expression]),
            [b'u', ..] => parser.compound("expression", 1, &[Self::source_name, Self::arguments]),
            [b's', b'r', ..] => parser.qualified_unresolved_name(),
            [b'1'..=b'9', ..] | [b'o' | b'd', b'n', ..] => parser.unresolved_name(),
            _ => parser.compound("expression", 2, &Self::operands(parser.rest.get(..2)?)?),
        })
    }

    /// What follows an operator's code.
    fn operands(code: &str) -> Option<Vec<Production<'a>>> {
        let [expression, r#type, operator]: [Production; 3] = [Self::expression, Self::r#type, Self::operator_name];
        let expressions: Production = |parser| parser.list("E", Self::expression);
        Some(match code {
            "tr" => vec![],
            "ps" | "ng" | "ad" | "de" | "co" | "nt" | "pp" | "mm" | "dl" | "da" | "sz" | "az" | "te" | "nx" | "tw"
            | "sp" | "sZ" | "aw" | "gs" => vec![expression],
            "pl" | "mi" | "ml" | "dv" | "rm" | "an" | "or" | "eo" | "aS" | "pL" | "mI" | "mL" | "dV" | "rM" | "aN"
            | "oR" | "eO" | "ls" | "rs" | "lS" | "rS" | "eq" | "ne" | "lt" | "gt" | "le" | "ge" | "ss" | "aa"
            | "oo" | "cm" | "pm" | "ds" | "dt" | "pt" | "ix" | "di" | "dx" => vec![expression; 2],
            "qu" | "dX" => vec![expression; 3],
            "st" | "at" | "ti" => vec![r#type],
            "dc" | "sc" | "cc" | "rc" => vec![r#type, expression],
            "cl" | "il" => vec![expressions],
            "tl" => vec![r#type, expressions],
            "cv" => vec![r#type, |p| if p.eat("_") { p.list("E", Self::expression) } else { p.expression() }],
            "nw" | "na" => vec![|parser| parser.list("_", Self::expression), r#type, Self::initializer],
            "fl" | "fr" => vec![operator, expression],
            "fL" | "fR" => vec![operator, expression, expression],
            "sP" => vec![Self::arguments],
            "so" | "mc" => vec![r#type, expression, Self::value],
            "rq" => vec![Self::requirements],
            "rQ" => vec![|parser| parser.list("_", Self::r#type), Self::requirements],
            _ => return None,
        })
    }

    fn arguments(&mut self) -> Option<Node> {
        self.list("E", Self::template_argument)
    }

    fn initializer(&mut self) -> Option<Node> {
        match self.ahead() {
            [b'p', b'i', ..] => self.compound("expression", 2, &[|parser| parser.list("E", Self::expression)]),
            [b'i', b'l', ..] => self.expression(),
            _ => self.end(),
        }
    }

    fn requirements(&mut self) -> Option<Node> {
        self.list("E", |parser| match parser.ahead() {
            [b'X' | b'Q', ..] => parser.compound("requirement", 1, &[Self::expression]),
            [b'N', ..] => parser.compound("requirement", 1, &[]),
            [b'R', ..] => parser.compound("requirement", 1, &[Self::name]),
            [b'T', ..] => parser.compound("requirement", 1, &[Self::r#type]),
            _ => None,
        })
    }

    pub(super) fn literal(&mut self) -> Option<Node> {
        match self.ahead() {
            [b'L', b'_', b'Z', ..] => self.compound("literal", 3, &[Self::encoding, Self::end]),
            [b'L', b'Z', ..] => self.compound("literal", 2, &[Self::encoding, Self::end]),
            [b'L', b'U', b'l', ..] => self.compound("literal", 1, &[|p| p.unqualified_name(None), Self::end]),
            // As in llvm-cxxmap, a rule for a built-in type does not reach its literals.
            [b'L', b'a'..=b'z', ..] => self.compound("literal", 1, &[Self::value]),
            _ => self.compound("literal", 1, &[Self::r#type, Self::value]),
        }
    }

    fn value(&mut self) -> Option<Node> {
        self.take_until('E').map(|text| self.node("value", text, &[]))
    }

    fn qualified_unresolved_name(&mut self) -> Option<Node> {
        let levels: Production = |parser| parser.list("E", Self::simple_id);
        match self.ahead() {
            [_, _, b'N', ..] => self.compound("unresolved", 3, &[Self::unresolved_type, levels, Self::unresolved_name]),
            [_, _, b'1'..=b'9', ..] => self.compound("unresolved", 2, &[levels, Self::unresolved_name]),
            _ => self.compound("unresolved", 2, &[Self::unresolved_type, Self::unresolved_name]),
        }
    }

    fn unresolved_type(&mut self) -> Option<Node> {
        let name = match self.ahead() {
            [b'T', ..] => self.template_parameter().map(|parameter| self.remember(parameter)),
            [b'S', b't', ..] => return self.r#type(),
            [b'S', ..] => self.substitution(),
            _ => self.r#type(),
        }?;
        self.with_arguments(name)
    }

    fn unresolved_name(&mut self) -> Option<Node> {
        match self.ahead() {
            [b'1'..=b'9', ..] => self.simple_id(),
            [b'd', b'n', b'1'..=b'9', ..] => self.compound("destructor", 2, &[Self::simple_id]),
            [b'd', b'n', ..] => self.compound("destructor", 2, &[Self::unresolved_type]),
            _ => {
                self.eat("on");
                self.operator_name().and_then(|operator| self.with_arguments(operator))
            }
        }
    }
}
