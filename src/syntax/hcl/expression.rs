//! Parses HCL expressions. Chains of operators, conditions and attributes are stored flat, so that
//! a long chain cannot overflow the stack.

use super::cursor::{Cursor, LineEnd};
use super::{Expr, Form};
use crate::model::Result;

/// Longer spellings come first.
const OPERATORS: [&str; 13] = [
    "||", "&&", "==", "!=", "<=", ">=", "<", ">", "+", "-", "*", "/", "%",
];

impl Cursor<'_> {
    pub fn expression(&mut self) -> Result<Expr> {
        let start = self.skip_space();
        let mut parts = Vec::new();
        let mut last = self.operation()?;
        while self.take("?") {
            parts.push(last);
            parts.push(self.inside(self.line_end(), Self::expression)?);
            self.require(":")?;
            last = self.operation()?;
        }
        if parts.is_empty() {
            return Ok(last);
        }
        parts.push(last);
        Ok(self.expr(start, Form::Choice(parts)))
    }

    fn operation(&mut self) -> Result<Expr> {
        let start = self.skip_space();
        let mut operands = Vec::new();
        let mut operators = Vec::new();
        let mut last = self.operand()?;
        while let Some(operator) = self.take_operator() {
            operands.push(last);
            operators.push(operator);
            last = self.operand()?;
        }
        if operators.is_empty() {
            return Ok(last);
        }
        operands.push(last);
        Ok(self.expr(start, Form::Operation(operands, operators)))
    }

    fn take_operator(&mut self) -> Option<&'static str> {
        let next = self.peek()?;
        OPERATORS
            .into_iter()
            .find(|operator| operator.as_bytes()[0] == next && self.take(operator))
    }

    fn operand(&mut self) -> Result<Expr> {
        let start = self.skip_space();
        if self.take("!") {
            let inner = self.inside(self.line_end(), Self::operand)?;
            return Ok(self.expr(start, Form::Not(inner.into())));
        }
        if self.take("-") {
            let form = match self.inside(self.line_end(), Self::operand)?.form {
                Form::Word(word) if word.starts_with(|c: char| c.is_ascii_digit()) => {
                    Form::Word(format!("-{word}"))
                }
                _ => Form::Other,
            };
            return Ok(self.expr(start, form));
        }
        let value = self.term()?;
        let mut steps = Vec::new();
        while let Some(step) = self.step()? {
            steps.push(step);
        }
        Ok(if steps.is_empty() {
            value
        } else {
            self.expr(start, Form::Path(value.into(), steps))
        })
    }

    /// Parses an attribute access, an index or a splat, and returns its key.
    fn step(&mut self) -> Result<Option<Expr>> {
        if !matches!(self.peek(), Some(b'.' | b'[')) {
            return Ok(None);
        }
        let before = self.at;
        if self.take("...") {
            self.at = before;
            return Ok(None);
        }
        if self.take("[") {
            return self.inside(LineEnd::IsSpace, |cursor| {
                let key = if cursor.take("*") {
                    cursor.expr(before, Form::Other)
                } else {
                    cursor.expression()?
                };
                cursor.require("]")?;
                Ok(Some(key))
            });
        }
        if !self.take(".") {
            return Ok(None);
        }
        let start = self.skip_space();
        let form = if self.take("*") {
            Form::Other
        } else if self.take_digits() {
            Form::Word(self.file.text[start..self.at].to_owned())
        } else {
            Form::Text(self.require_name()?.to_owned())
        };
        Ok(Some(self.expr(start, form)))
    }

    fn term(&mut self) -> Result<Expr> {
        let start = self.skip_space();
        if self.take("\"") {
            return self.quoted(start);
        }
        if self.take("<<") {
            return self.heredoc(start);
        }
        if self.take("(") {
            return self.inside(LineEnd::IsSpace, |cursor| {
                let inner = cursor.expression()?;
                cursor.require(")")?;
                Ok(inner)
            });
        }
        let form = if self.take("[") {
            self.inside(LineEnd::IsSpace, Self::list)?
        } else if self.take("{") {
            self.inside(LineEnd::Ends, Self::object)?
        } else if self.take_digits() {
            self.number(start)
        } else if let Some(name) = self.take_name() {
            self.name_or_call(name)?
        } else {
            return Err(self.expected("a value"));
        };
        Ok(self.expr(start, form))
    }

    fn number(&mut self, start: usize) -> Form {
        for signs in [&["."][..], &["e+", "e-", "e", "E+", "E-", "E", ".e", ".E"]] {
            let before = self.at;
            if let Some(sign) = signs.iter().find(|sign| self.rest().starts_with(**sign)) {
                self.at += sign.len();
                if !self.take_digits() {
                    self.at = before;
                }
            }
        }
        Form::Word(self.file.text[start..self.at].to_owned())
    }

    fn name_or_call(&mut self, name: &str) -> Result<Form> {
        let mut name = name.to_owned();
        while self.take("::") {
            name = format!("{name}::{}", self.require_name()?);
        }
        if !self.take("(") {
            return Ok(Form::Word(name));
        }
        self.inside(LineEnd::IsSpace, |cursor| {
            let mut arguments = Vec::new();
            while !cursor.take(")") {
                arguments.push(cursor.expression()?);
                if cursor.take("...") {
                    cursor.require(")")?;
                    return Ok(Form::Other);
                }
                if !cursor.take(",") {
                    cursor.require(")")?;
                    break;
                }
            }
            Ok(Form::Call(name, arguments))
        })
    }

    fn list(&mut self) -> Result<Form> {
        if self.take_keyword("for") {
            return self.rest_of_loop("]");
        }
        let mut items = Vec::new();
        while !self.take("]") {
            items.push(self.expression()?);
            if !self.take(",") {
                self.require("]")?;
                break;
            }
        }
        Ok(Form::List(items))
    }

    fn object(&mut self) -> Result<Form> {
        self.skip_lines();
        if self.take_keyword("for") {
            return self.inside(LineEnd::IsSpace, |cursor| cursor.rest_of_loop("}"));
        }
        let mut entries = Vec::new();
        while !self.take("}") {
            let is_computed = self.rest().starts_with('(');
            let mut key = self.expression()?;
            if !is_computed && let Form::Word(name) = key.form {
                key.form = Form::Text(name);
            }
            if !self.take(":") {
                self.require("=")?;
            }
            entries.push((key, self.expression()?));
            if !self.take(",") && !self.take("\n") {
                self.require("}")?;
                break;
            }
            self.skip_lines();
        }
        if entries.iter().any(|(key, _)| key.text().is_none()) {
            return Ok(Form::ComputedObject(entries));
        }
        Ok(Form::Object(
            entries
                .into_iter()
                .map(|(key, value)| (key.text().unwrap_or_default().to_owned(), value))
                .collect(),
        ))
    }

    /// Parses the part of a `for` expression up to and including the collection, and returns the
    /// collection.
    pub fn loop_head(&mut self) -> Result<Expr> {
        self.require_name()?;
        if self.take(",") {
            self.require_name()?;
        }
        if !self.take_keyword("in") {
            return Err(self.expected("`in`"));
        }
        self.expression()
    }

    fn rest_of_loop(&mut self, closing: &str) -> Result<Form> {
        let collection = self.loop_head()?;
        self.require(":")?;
        self.expression()?;
        if self.take("=>") {
            self.expression()?;
            self.take("...");
        }
        if self.take_keyword("if") {
            self.expression()?;
        }
        self.require(closing)?;
        Ok(Form::Loop(collection.into()))
    }
}
