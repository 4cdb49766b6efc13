//! Compiles an expression by recursive descent. The grammar is a part of Python's, with the same
//! precedence. Each method reads one level, from the loosest to the tightest:
//!
//! ```text
//! choice     a if b else c
//! logic      a or b, then a and b
//! negation   not a, then comparisons such as a < b
//! sum        a + b, then a * b
//! signed     -a, a ** b
//! accessed   a.dims, a[0], a[1:]
//! atom       2, 'text', inputs, min(a, b), [a, b], (a)
//! ```

use super::expression::{Access, Comparison, Node};
use super::tokens::{Token, TokenKind, tokens};
use super::value::{Arithmetic, INPUT_FIELDS, Outcome, Value};
use std::cmp::Ordering;

/// The limit on an expression's length bounds the work of compiling and evaluating it.
const MAX_CHARACTERS: usize = 20_000;
/// The parser and the evaluation recurse, so deeper nesting is refused before it exhausts the
/// stack.
const MAX_DEPTH: usize = 50;

const SUMS: &[(&str, Arithmetic)] = &[("+", Arithmetic::Add), ("-", Arithmetic::Subtract)];
const PRODUCTS: &[(&str, Arithmetic)] = &[
    ("*", Arithmetic::Multiply),
    ("/", Arithmetic::Divide),
    ("//", Arithmetic::FloorDivide),
    ("%", Arithmetic::Remainder),
];
const COMPARISONS: &[(&str, Comparison)] = &[
    ("==", Comparison::Equal),
    ("!=", Comparison::Unequal),
    ("<", Comparison::Less),
    ("<=", Comparison::AtMost),
    (">", Comparison::Greater),
    (">=", Comparison::AtLeast),
    ("in", Comparison::In),
    ("not in", Comparison::NotIn),
];

/// Compiles `text`, which must be in lower case. `constants` is the table of the entry's constants.
pub(super) fn compile(text: &str, constants: &Value) -> Outcome<Node> {
    if text.chars().count() > MAX_CHARACTERS {
        return Err(format!(
            "it has over {MAX_CHARACTERS} characters; shorten it"
        ));
    }
    let tokens = tokens(text)?;
    let mut parser = Parser {
        rest: &tokens,
        constants,
        depth: 0,
    };
    let node = parser.choice()?;
    if parser.rest.is_empty() {
        Ok(node)
    } else {
        Err(parser.expected("an operator"))
    }
}

struct Parser<'a> {
    /// The tokens that have not been read yet.
    rest: &'a [Token<'a>],
    constants: &'a Value,
    depth: usize,
}

/// A method that reads one level of the grammar.
type Level<'a> = fn(&mut Parser<'a>) -> Outcome<Node>;

impl<'a> Parser<'a> {
    /// Whether this token comes next.
    fn sees(&self, text: &str) -> bool {
        self.rest.first().is_some_and(|token| token.text == text)
    }

    /// Moves past these tokens, which are separated by blanks, if they come next. Returns whether
    /// it did.
    fn takes(&mut self, words: &str) -> bool {
        let count = words.split(' ').count();
        let is_next = self
            .rest
            .iter()
            .take(count)
            .map(|token| token.text)
            .eq(words.split(' '));
        if is_next {
            self.rest = &self.rest[count..];
        }
        is_next
    }

    /// Moves past this token, and fails if it does not come next.
    fn needs(&mut self, text: &str) -> Outcome<()> {
        if self.takes(text) {
            Ok(())
        } else {
            Err(self.expected(&format!("`{text}`")))
        }
    }

    fn expected(&self, what: &str) -> String {
        match self.rest.first() {
            Some(token) => format!("expected {what} before `{}`", token.text),
            None => format!("expected {what} at the end"),
        }
    }

    /// Reads an expression inside another, and keeps count of the depth.
    fn nested(&mut self, level: Level<'a>) -> Outcome<Node> {
        if self.depth == MAX_DEPTH {
            return Err(format!("it is nested over {MAX_DEPTH} deep; flatten it"));
        }
        self.depth += 1;
        let node = level(self);
        self.depth -= 1;
        node
    }

    /// Reads each further operator of one precedence, with the operand after it.
    fn run_of<T: Copy>(
        &mut self,
        operators: &[(&str, T)],
        operand: Level<'a>,
    ) -> Outcome<Vec<(T, Node)>> {
        let mut run = Vec::new();
        while let Some(&(_, operator)) = operators.iter().find(|(text, _)| self.takes(text)) {
            run.push((operator, operand(self)?));
        }
        Ok(run)
    }

    fn choice(&mut self) -> Outcome<Node> {
        let then = self.logic("or", |parser| parser.logic("and", Self::negation))?;
        if !self.takes("if") {
            return Ok(then);
        }
        let condition = self.nested(Self::choice)?.into();
        self.needs("else")?;
        Ok(Node::Choice {
            condition,
            then: then.into(),
            otherwise: self.nested(Self::choice)?.into(),
        })
    }

    fn logic(&mut self, word: &str, operand: Level<'a>) -> Outcome<Node> {
        let first = operand(self)?;
        if !self.sees(word) {
            return Ok(first);
        }
        let mut operands = vec![first];
        while self.takes(word) {
            operands.push(operand(self)?);
        }
        Ok(Node::FirstThatIs(word == "or", operands))
    }

    fn negation(&mut self) -> Outcome<Node> {
        if self.takes("not") {
            return Ok(Node::Not(self.nested(Self::negation)?.into()));
        }
        let first = self.sum()?;
        let rest = self.run_of(COMPARISONS, Self::sum)?;
        Ok(if rest.is_empty() {
            first
        } else {
            Node::Comparisons(first.into(), rest)
        })
    }

    fn sum(&mut self) -> Outcome<Node> {
        self.arithmetic(SUMS, |parser| parser.arithmetic(PRODUCTS, Self::signed))
    }

    fn arithmetic(
        &mut self,
        operators: &[(&str, Arithmetic)],
        operand: Level<'a>,
    ) -> Outcome<Node> {
        let first = operand(self)?;
        let rest = self.run_of(operators, operand)?;
        Ok(if rest.is_empty() {
            first
        } else {
            Node::Arithmetic(first.into(), rest)
        })
    }

    /// A power binds tighter than a sign before it, and groups to the right.
    fn signed(&mut self) -> Outcome<Node> {
        let (left, operator) = match SUMS.iter().find(|(sign, _)| self.takes(sign)) {
            Some(&(_, sign)) => (Node::Constant(Value::Int(0)), sign),
            None => {
                let base = self.accessed()?;
                if !self.takes("**") {
                    return Ok(base);
                }
                (base, Arithmetic::Power)
            }
        };
        Ok(Node::Arithmetic(
            left.into(),
            vec![(operator, self.nested(Self::signed)?)],
        ))
    }

    fn accessed(&mut self) -> Outcome<Node> {
        let base = self.atom()?;
        let mut accesses = Vec::new();
        loop {
            if self.takes(".") {
                let [
                    Token {
                        text,
                        kind: TokenKind::Word,
                    },
                    rest @ ..,
                ] = self.rest
                else {
                    return Err(self.expected("a field's name"));
                };
                self.rest = rest;
                accesses.push(Access::At(Node::Constant(Value::Text((*text).into()))));
            } else if self.takes("[") {
                accesses.push(self.subscript()?);
                self.needs("]")?;
            } else {
                break;
            }
        }
        for access in &accesses {
            self.check_field(access)?;
        }
        Ok(if accesses.is_empty() {
            base
        } else {
            Node::Accessed(base.into(), accesses)
        })
    }

    /// Refuses a field that no input and no constant has, so that a typo shows when the file is
    /// read.
    fn check_field(&self, access: &Access) -> Outcome<()> {
        match access {
            Access::At(Node::Constant(Value::Text(name)))
                if !INPUT_FIELDS.contains(&&**name) && !self.constants.has_key(name) =>
            {
                Err(format!(
                    "`{name}` is no field; an input has {}",
                    INPUT_FIELDS.join(", ")
                ))
            }
            _ => Ok(()),
        }
    }

    /// Reads the index or slice between square brackets.
    fn subscript(&mut self) -> Outcome<Access> {
        let mut start = None;
        if !self.takes(":") {
            let index = self.nested(Self::choice)?;
            if !self.takes(":") {
                return Ok(Access::At(index));
            }
            start = Some(index);
        }
        let end = if self.sees("]") {
            None
        } else {
            Some(self.nested(Self::choice)?)
        };
        Ok(Access::Slice { start, end })
    }

    fn atom(&mut self) -> Outcome<Node> {
        if self.takes("[") {
            return self.items_until("]").map(Node::List);
        }
        if self.takes("(") {
            let inside = self.nested(Self::choice)?;
            if self.takes(",") {
                let mut items = vec![inside];
                items.extend(self.items_until(")")?);
                return Ok(Node::List(items));
            }
            self.needs(")")?;
            return Ok(inside);
        }
        match self.rest {
            [
                Token {
                    kind: TokenKind::Literal(value),
                    ..
                },
                rest @ ..,
            ] => {
                self.rest = rest;
                Ok(Node::Constant(value.clone()))
            }
            [
                Token {
                    kind: TokenKind::Word,
                    text,
                },
                rest @ ..,
            ] => {
                self.rest = rest;
                if self.takes("(") {
                    self.call(text)
                } else {
                    self.named(text)
                }
            }
            _ => Err(self.expected("a value")),
        }
    }

    fn items_until(&mut self, end: &str) -> Outcome<Vec<Node>> {
        let mut items = Vec::new();
        while !self.takes(end) {
            items.push(self.nested(Self::choice)?);
            if !self.takes(",") && !self.sees(end) {
                return Err(self.expected(&format!("`{end}`")));
            }
        }
        Ok(items)
    }

    fn call(&mut self, function: &str) -> Outcome<Node> {
        let side = match function {
            "min" => Ordering::Less,
            "max" => Ordering::Greater,
            _ => {
                return Err(format!(
                    "`{function}` is unknown; the functions are min and max"
                ));
            }
        };
        let mut arguments = self.items_until(")")?;
        let list = match arguments.len() {
            0 => return Err(format!("`{function}` takes a list, or two or more values")),
            1 => arguments.remove(0),
            _ => Node::List(arguments),
        };
        Ok(Node::Extreme(side, list.into()))
    }

    fn named(&self, name: &str) -> Outcome<Node> {
        let constant = self.constants.at(&Value::Text(name.into()));
        match (name, constant) {
            ("inputs", _) => Ok(Node::Inputs),
            ("true" | "false", _) => Ok(Node::Constant(Value::Int((name == "true").into()))),
            (_, Ok(constant)) => Ok(Node::Constant(constant)),
            ("grid", _) => Ok(Node::Grid),
            ("block", _) => Ok(Node::Block),
            _ => Err(format!(
                "`{name}` is unknown; use inputs[i].dims[j], .numel, .itemsize, .bytes or .value, \
                 a kernel's grid[i] or block[i], or add it to `constants`"
            )),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn value(text: &str) -> Outcome {
        let scope = super::super::expression::Scope {
            inputs: Value::List([].into()),
            geometry: Default::default(),
        };
        compile(text, &Value::Table([].into()))?.value(&scope)
    }

    #[test]
    fn values_are_pythons() {
        for (text, python) in [
            ("2**3**2", 512.0),
            ("-2**2+8", 4.0),
            ("2**-1", 0.5),
            ("-7//2", -4.0),
            ("7//-2", -4.0),
            ("-7%3", 2.0),
            ("7%-3", -2.0),
            ("7.5//2 + -7.5%2", 3.5),
            ("1//0.1", 9.0),
            ("7/2", 3.5),
            ("10-3-2", 5.0),
            ("2*3%4", 2.0),
            ("min(5,3,1)", 1.0),
            ("max([1, 9.5, 3])", 9.5),
            ("3 > 2 > 1", 1.0),
            ("not 1 == 2", 1.0),
            ("0 or 5 and 6", 6.0),
            ("1 if 0 else 2 if 0 else 3", 3.0),
            ("4 if 2 not in (1, 3) else 1/0", 4.0),
            ("[1, 2, 3][1:][-2]", 2.0),
            ("1_000 + 1e+3 + 0x1e+1 + .5", 2031.5),
        ] {
            assert!(value(text).unwrap().equals(&Value::Float(python)), "{text}");
        }
    }

    #[test]
    fn mistakes_say_what_is_wrong() {
        let long = "1+".repeat(50_000) + "1";
        let deep = "(".repeat(5_000);
        for (text, complaint) in [
            ("max(inputs[0].nmel, 7)", "`nmel` is no field"),
            ("max(inputs[0].numel, 7)", "there is no [0] in a list of 0"),
            ("2^3", "`**`"),
            ("2 3", "expected an operator before `3`"),
            ("1 if 2", "expected `else` at the end"),
            ("sqrt(4)", "the functions are min and max"),
            ("[1] * 3", "a list is no number"),
            ("9**9**9", "too large"),
            ("1 % 0", "divides by zero"),
            (&long, "over 20000 characters"),
            (&deep, "over 50 deep"),
            (&"-".repeat(5_000), "over 50 deep"),
        ] {
            assert!(
                value(text).is_err_and(|error| error.contains(complaint)),
                "{complaint}"
            );
        }
        assert_eq!(value(&("1+".repeat(9_000) + "1")), Ok(Value::Int(9_001)));
    }
}
