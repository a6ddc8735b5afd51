//! Parses and evaluates HCL. Every value remembers the bytes that it came from, so a file is edited
//! in place and never reformatted.

pub mod budget;
mod cursor;
pub mod edit;
pub mod evaluate;
mod expression;
pub mod functions;
mod json;
mod template;
pub mod types;
pub mod value;

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::ops::Range;
use std::sync::Arc;
use std::sync::OnceLock;

use self::cursor::{Cursor, LineEnd};
use crate::model::{Files, RelPath, Result, Site};

/// A block, or a whole file.
#[derive(Clone, Debug, Default)]
pub struct Block {
    pub kind: String,
    pub labels: Vec<String>,
    pub line: u32,
    pub span: Range<usize>,
    pub attributes: Vec<(String, Expr)>,
    pub blocks: Vec<Block>,
}

/// An expression, and where it is written.
#[derive(Clone, Debug)]
pub struct Expr {
    pub form: Form,
    pub span: Range<usize>,
    pub line: u32,
    pub file: Arc<SourceFile>,
}

#[derive(Debug)]
pub struct SourceFile {
    pub path: RelPath,
    pub text: String,
    line_ends: Vec<usize>,
    /// See [`evaluate::constant_locals`].
    constant_locals: OnceLock<value::Value>,
}

impl SourceFile {
    fn new(path: &RelPath, text: &str) -> Arc<Self> {
        Arc::new(Self {
            path: path.clone(),
            text: text.to_owned(),
            constant_locals: OnceLock::new(),
            line_ends: text.match_indices('\n').map(|(at, _)| at).collect(),
        })
    }
}

/// What an expression is, as far as that shows without evaluating it.
#[derive(Clone, Debug)]
pub enum Form {
    Text(String),
    /// A number, a boolean, `null` or a bare name.
    Word(String),
    List(Vec<Expr>),
    Object(Vec<(String, Expr)>),
    /// An object of which some key is an expression.
    ComputedObject(Vec<(Expr, Expr)>),
    Call(String, Vec<Expr>),
    /// A string with interpolations, piece by piece.
    Template(Vec<Expr>),
    /// A value, and the attributes and indices that lead into it.
    Path(Box<Expr>, Vec<Expr>),
    Not(Box<Expr>),
    /// Operands with an operator between each two, whatever their precedence.
    Operation(Vec<Expr>, Vec<&'static str>),
    /// Conditions, each followed by its result, and then the result where none holds.
    Choice(Vec<Expr>),
    /// A `for` expression, which is never evaluated. Only the collection that it goes through is kept.
    Loop(Box<Expr>),
    /// Other syntax that is parsed but never evaluated: splats, directives and negative signs.
    Other,
}

impl Block {
    pub fn attribute(&self, name: &str) -> Option<&Expr> {
        self.attributes
            .iter()
            .find(|(key, _)| key == name)
            .map(|(_, value)| value)
    }

    pub fn text(&self, name: &str) -> Option<&str> {
        self.attribute(name)?.text()
    }

    pub fn blocks<'a>(&'a self, kind: &'a str) -> impl Iterator<Item = &'a Block> {
        self.blocks.iter().filter(move |block| block.kind == kind)
    }

    /// Returns the block in a normalised form that ignores layout, comments and the order of
    /// attributes.
    pub fn canonical(&self) -> String {
        let attributes: BTreeMap<_, _> = self
            .attributes
            .iter()
            .map(|(name, value)| (name, value.canonical()))
            .collect();
        format!(
            "{} {:?} {attributes:?} {:?}",
            self.kind,
            self.labels,
            self.blocks.iter().map(Self::canonical).collect::<Vec<_>>()
        )
    }

    /// Whether the block sets an argument twice, or declares the same thing twice. Terraform
    /// refuses both.
    pub fn repeats_itself(&self) -> bool {
        let mut names = BTreeSet::new();
        let mut declared = BTreeSet::new();
        let may_repeat = |block: &Block| {
            block.labels.is_empty() || !self.kind.is_empty() || block.kind == "provider"
        };
        self.attributes.iter().any(|(name, _)| !names.insert(name))
            || self.blocks.iter().any(|block| {
                block.repeats_itself()
                    || (!may_repeat(block) && !declared.insert((&block.kind, &block.labels)))
            })
    }

    /// Whether the block contains only literals, with no references or function calls.
    pub fn is_literal(&self) -> bool {
        self.attributes.iter().all(|(_, value)| value.is_literal())
            && self.blocks.iter().all(Self::is_literal)
    }

    pub fn label(&self) -> &str {
        self.labels.first().map_or("", String::as_str)
    }
}

impl Expr {
    /// Returns the expression's text as written.
    pub fn source(&self) -> &str {
        self.file.text.get(self.span.clone()).unwrap_or_default()
    }

    pub fn text(&self) -> Option<&str> {
        match &self.form {
            Form::Text(text) => Some(text),
            _ => None,
        }
    }

    /// Returns the expression's text with the rest of its last line, which may hold a comment.
    pub fn source_to_line_end(&self) -> &str {
        let rest = self.file.text.get(self.span.end..).unwrap_or_default();
        let end = self.span.end + rest.find('\n').unwrap_or(rest.len());
        self.file.text.get(self.span.start..end).unwrap_or_default()
    }

    /// Whether a site lies inside this expression.
    pub fn holds(&self, site: &Site) -> bool {
        let starts_here = |span: &Range<usize>| self.span.contains(&span.start);
        site.span.as_ref().is_some_and(starts_here) && site.file == self.file.path
    }

    pub fn is_literal(&self) -> bool {
        match &self.form {
            Form::Text(_) | Form::Word(_) => true,
            Form::List(items) => items.iter().all(Self::is_literal),
            Form::Object(entries) => entries.iter().all(|(_, value)| value.is_literal()),
            _ => false,
        }
    }

    /// The expression on one line, the same however it is laid out.
    pub fn canonical(&self) -> String {
        let each = |items: &[Expr]| {
            items
                .iter()
                .map(Self::canonical)
                .collect::<Vec<_>>()
                .join(", ")
        };
        match &self.form {
            Form::Text(text) => format!("{text:?}"),
            Form::Word(word) => word
                .parse::<f64>()
                .map_or_else(|_| word.clone(), |number| number.to_string()),
            Form::List(items) => format!("[{}]", each(items)),
            Form::Object(entries) => {
                let sorted: BTreeSet<String> = entries
                    .iter()
                    .map(|(key, value)| format!("{key} = {}", value.canonical()))
                    .collect();
                format!("{{{}}}", sorted.into_iter().collect::<Vec<_>>().join(", "))
            }
            Form::Call(function, arguments) => format!("{function}({})", each(arguments)),
            Form::Template(_) => self.source().to_owned(),
            _ => self
                .source()
                .split_whitespace()
                .collect::<Vec<_>>()
                .join(" "),
        }
    }

    /// Returns the direct parts of the expression whose errors always make Terraform fail.
    ///
    /// That leaves out the arguments of `try` and `can`, the results of a condition, the right side
    /// of `&&` and `||`, and the body of a loop.
    pub fn unguarded_parts(&self) -> Vec<&Expr> {
        match &self.form {
            Form::Text(_) | Form::Word(_) | Form::Other => Vec::new(),
            Form::Call(function, _) if function == "try" || function == "can" => Vec::new(),
            Form::List(parts) | Form::Call(_, parts) | Form::Template(parts) => {
                parts.iter().collect()
            }
            Form::Object(entries) => entries.iter().map(|(_, value)| value).collect(),
            Form::ComputedObject(entries) => entries
                .iter()
                .flat_map(|(key, value)| [key, value])
                .collect(),
            Form::Path(value, steps) => [&**value].into_iter().chain(steps).collect(),
            Form::Not(inner) | Form::Loop(inner) => vec![inner],
            Form::Choice(parts) => parts.iter().take(1).collect(),
            Form::Operation(operands, operators) => {
                let plain = operators
                    .iter()
                    .take_while(|operator| !matches!(**operator, "&&" | "||"));
                operands.iter().take(plain.count() + 1).collect()
            }
        }
    }

    pub fn entries(&self) -> &[(String, Expr)] {
        match &self.form {
            Form::Object(entries) => entries,
            _ => &[],
        }
    }

    pub fn items(&self) -> &[Expr] {
        match &self.form {
            Form::List(items) => items,
            _ => &[],
        }
    }

    pub fn get(&self, key: &str) -> Option<&Expr> {
        self.entries()
            .iter()
            .rfind(|(name, _)| name == key)
            .map(|(_, value)| value)
    }
}

pub fn parse(path: &RelPath, text: &str) -> Result<Block> {
    let file = SourceFile::new(path, text);
    if path.name().ends_with(".json") {
        json::parse(&file)
    } else {
        parse_native(&file)
    }
}

/// Parses an HCL file, or returns `None` if there is no such file.
pub fn read(files: &dyn Files, path: &RelPath) -> Result<Option<Arc<Block>>> {
    files.parse_once(path, || match files.text(path)? {
        Some(text) => Ok(Some(Arc::new(parse(path, &text)?))),
        None => Ok(None),
    })
}

/// One expression by itself.
pub fn expression(text: &str) -> Option<Expr> {
    parse(&RelPath::root(), &format!("x = {text}\n"))
        .ok()?
        .attributes
        .pop()
        .map(|(_, value)| value)
}

fn parse_native(file: &Arc<SourceFile>) -> Result<Block> {
    let mut cursor = Cursor::new(file);
    let mut whole = Block {
        line: 1,
        span: 0..file.text.len(),
        ..Block::default()
    };
    cursor.body(&mut whole)?;
    if cursor.rest().is_empty() {
        Ok(whole)
    } else {
        Err(cursor.expected("a name"))
    }
}

impl Cursor<'_> {
    /// Reads up to a closing brace or the end of the file.
    fn body(&mut self, block: &mut Block) -> Result<()> {
        let mut names = HashSet::new();
        loop {
            let start = self.skip_lines();
            if self.rest().is_empty() || self.rest().starts_with('}') {
                return Ok(());
            }
            let name = self.require_name()?;
            if !self.take("=") {
                block.blocks.push(self.block(name, start)?);
            } else if names.insert(name) {
                block.attributes.push((name.to_owned(), self.expression()?));
            } else {
                return Err(self.invalid(&format!("`{name}` is set twice")));
            }
            if !self.take("\n") && self.skip_space() < self.file.text.len() {
                return Err(self.expected("the end of the line"));
            }
        }
    }

    fn block(&mut self, kind: &str, start: usize) -> Result<Block> {
        let mut block = Block {
            kind: kind.to_owned(),
            line: self.line(start),
            ..Block::default()
        };
        while !self.take("{") {
            block.labels.push(self.label()?);
        }
        if self.take("\n") {
            self.inside(LineEnd::Ends, |cursor| cursor.body(&mut block))?;
        } else if let Some(name) = self.take_name() {
            self.require("=")?;
            block.attributes.push((name.to_owned(), self.expression()?));
        }
        self.require("}")?;
        block.span = start..self.at;
        Ok(block)
    }

    fn label(&mut self) -> Result<String> {
        if let Some(name) = self.take_name() {
            return Ok(name.to_owned());
        }
        let start = self.skip_space();
        if !self.take("\"") {
            return Err(self.expected("`=`, a label or `{`"));
        }
        let label = self.quoted(start)?;
        label
            .text()
            .map(str::to_owned)
            .ok_or_else(|| self.invalid("a label cannot be a template"))
    }
}

#[cfg(test)]
mod tests {
    use super::evaluate::{NoNames, evaluate};
    use super::*;

    #[test]
    fn what_hashicorps_parser_accepts_is_read() {
        let valid: Vec<String> =
            serde_json::from_str(include_str!("../../../tests/data/valid-hcl.json")).unwrap();
        for text in valid {
            assert!(parse(&RelPath::new("a.tf"), &text).is_ok(), "{text}");
        }
    }

    #[test]
    fn what_it_refuses_is_refused() {
        for text in [
            "a = \"x\nb = \"y\"\n",
            "a = 1\na = 2\n",
            "a = 1 b = 2\n",
            "b { a = 1\n c = 2 }\n",
            "b {\n",
            "a = <<EOF\nx\n",
            "a = \"\\x\"\n",
            "a = 1 +\n2\n",
            "a = [1 2]\n",
            "}",
        ] {
            assert!(parse(&RelPath::new("a.tf"), text).is_err(), "{text}");
        }
    }

    /// The table holds what `terraform console` printed for each expression.
    #[test]
    fn expressions_give_what_terraform_gives() {
        let table: Vec<(String, String)> =
            serde_json::from_str(include_str!("../../../tests/data/hcl-values.json")).unwrap();
        for (text, expected) in table {
            assert_eq!(
                evaluate(&expression(&text).unwrap(), &NoNames).known_text(),
                Some(expected),
                "{text}"
            );
        }
    }

    /// The same kind of table, for expressions where Go, YAML 1.1 or a conversion decides the value.
    #[test]
    fn an_awkward_expression_is_right_or_unknown() {
        let table: Vec<(String, String)> =
            serde_json::from_str(include_str!("../../../tests/data/hcl-pitfalls.json")).unwrap();
        let mut known = 0;
        for (text, expected) in table {
            if let Some(value) = evaluate(&expression(&text).unwrap(), &NoNames).known_text() {
                assert_eq!(value, expected, "{text}");
                known += 1;
            }
        }
        assert!(known > 10, "only {known} are known");
    }

    #[test]
    fn what_is_unknown_stays_unknown() {
        for text in [
            "try(var.a, \"x\")",
            "var.a ? \"x\" : \"y\"",
            "coalesce(var.a, \"x\")",
            "\"%{ if true }a%{ endif }\"",
            "lower(\"A${var.a}\")",
            "merge({a = 1}, var.a).a",
            "1 + 2",
        ] {
            assert_eq!(
                evaluate(&expression(text).unwrap(), &NoNames).known_text(),
                None,
                "{text}"
            );
        }
    }
}
