//! The edit that points one `module` block at a copy, and the way to undo that edit.
//!
//! ```hcl
//! module "subnets" {                      module "subnets" {
//!   source  = "acme/subnets/aws"     →      source = "./_vend_modules/subnets"
//!   version = "~> 2.0"                      # vend: version = "~> 2.0"
//! }                                       }
//! ```
//!
//! Every line keeps its number, and a file that `terraform fmt` accepted is still accepted. The lock
//! holds the digests of edited files, so the bytes that this module writes must never change.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::model::RelPath;
use crate::syntax::hcl::{self, Block, Expr};

const COMMENT: &str = "# vend: ";

/// One `module` block that has been pointed at a copy. A call that an override file changes has one
/// link for each of its blocks.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Link {
    /// The file that holds the block, from the version's folder.
    pub file: RelPath,
    pub name: String,
    /// The `source` that the block had, if it set one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
    /// The `version` that the block had, if it set one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    /// Whether the equals signs around `version` were aligned, and so are aligned again after each edit.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    aligned: bool,
    /// The module that the call now runs, from the version's folder.
    pub to: RelPath,
}

impl Link {
    /// The link for a block of `file`. None if its source or its version is anything but plain text.
    pub fn new(file: &RelPath, block: &Block, to: &RelPath) -> Option<Self> {
        let literal = |name| {
            block
                .attribute(name)
                .map_or(Some(None), |value| Some(Some(value.text()?.to_owned())))
        };
        let aligned = block.attribute("version").is_some_and(|version| {
            let mut lines = lines_of(&version.file.text);
            let before = lines.clone();
            align_around(&mut lines, version.line as usize - 1);
            lines == before
        });
        Some(Self {
            file: file.clone(),
            name: block.label().to_owned(),
            source: literal("source")?,
            version: literal("version")?,
            aligned: aligned && !is_json(file),
            to: to.clone(),
        })
    }

    /// The file's text with the edit. None if the block is not as the link says that it was.
    pub fn apply(&self, text: &str) -> Option<String> {
        let mut text = match &self.source {
            Some(source) => self.with_source(text, source, &self.path())?,
            None => text.to_owned(),
        };
        if self.version.is_none() {
            return Some(text);
        }
        let version = self.attribute(&text, "version")?;
        if is_json(&self.file) {
            // Terraform takes the key `//` for a comment.
            let key = text[..version.span.start].rfind("\"version\"")?;
            text.replace_range(key..key + "\"version\"".len(), "\"//\"");
            return Some(text);
        }
        let mut lines = lines_of(&text);
        let index = version.line as usize - 1;
        let line = lines.get_mut(index)?;
        line.insert_str(indent(line), COMMENT);
        if self.aligned {
            align_around(&mut lines, index.saturating_sub(1));
            align_around(&mut lines, index + 1);
        }
        Some(lines.concat())
    }

    /// The file's text without the edit, whatever else has been changed in it. None if the block no
    /// longer calls the copy.
    pub fn undo(&self, text: &str) -> Option<String> {
        let mut text = match &self.source {
            Some(source) => self.with_source(text, &self.path(), source)?,
            None => text.to_owned(),
        };
        let Some(version) = &self.version else {
            return Some(text);
        };
        if is_json(&self.file) {
            let label = text.find(&quoted(&self.name))?;
            let is_version = |(at, key): &(usize, &str)| {
                text[at + key.len()..]
                    .trim_start_matches([':', ' ', '\t', '\r', '\n'])
                    .starts_with(&quoted(version))
            };
            let (at, _) = text
                .match_indices("\"//\"")
                .filter(|(at, _)| *at > label)
                .find(is_version)?;
            text.replace_range(at..at + "\"//\"".len(), "\"version\"");
            return Some(text);
        }
        let span = self.block(&text)?.span;
        let Some(at) = text[span.clone()]
            .find(&format!("{COMMENT}version"))
            .map(|at| span.start + at)
        else {
            return Some(text);
        };
        text.replace_range(at..at + COMMENT.len(), "");
        let mut lines = lines_of(&text);
        if self.aligned {
            align_around(&mut lines, text[..at].matches('\n').count());
        }
        Some(lines.concat())
    }

    /// The `source` that leads from the block's folder to the copy.
    fn path(&self) -> String {
        let path = self.to.seen_from(&self.file.parent());
        if path.is_outside() {
            path.to_string()
        } else {
            format!("./{path}")
        }
    }

    fn block(&self, text: &str) -> Option<Block> {
        let blocks = hcl::parse(&self.file, text).ok()?.blocks;
        blocks
            .into_iter()
            .find(|block| block.kind == "module" && block.label() == self.name)
    }

    fn attribute(&self, text: &str, name: &str) -> Option<Expr> {
        self.block(text)?.attribute(name).cloned()
    }

    fn with_source(&self, text: &str, old: &str, new: &str) -> Option<String> {
        let source = self
            .attribute(text, "source")
            .filter(|source| source.text() == Some(old))?;
        Some(
            [
                &text[..source.span.start],
                &quoted(new),
                &text[source.span.end..],
            ]
            .concat(),
        )
    }
}

/// Quotes text as an HCL string, and escapes `${` and `%{` so that nothing in it is a template.
pub(super) fn quoted(text: &str) -> String {
    serde_json::Value::from(text)
        .to_string()
        .replace("${", "$${")
        .replace("%{", "%%{")
}

fn is_json(file: &RelPath) -> bool {
    file.name().ends_with(".json")
}

fn lines_of(text: &str) -> Vec<String> {
    text.split_inclusive('\n').map(str::to_owned).collect()
}

fn indent(line: &str) -> usize {
    line.len() - line.trim_start().len()
}

/// The bytes between an argument's name and its equals sign, if the line holds one whole argument.
fn padding(line: &str) -> Option<Range<usize>> {
    let (name, value) = line.split_once('=')?;
    let is_name = !name.trim().is_empty()
        && name
            .trim()
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
    let is_whole = value.matches(['(', '[', '{']).count() == value.matches([')', ']', '}']).count();
    (is_name && is_whole).then(|| name.trim_end().len()..name.len())
}

/// Aligns the equals signs of the run of arguments that holds the line at `index`, as `terraform fmt` does.
fn align_around(lines: &mut [String], index: usize) {
    let is_argument = |index: usize| lines.get(index).and_then(|line| padding(line)).is_some();
    if !is_argument(index) {
        return;
    }
    let first = (0..index)
        .rev()
        .take_while(|above| is_argument(*above))
        .last()
        .unwrap_or(index);
    // The lines after the start of a heredoc are its text.
    let goes_on = |below: &usize| is_argument(*below) && !lines[below - 1].contains("<<");
    let last = (index + 1..).take_while(goes_on).last().unwrap_or(index);
    let run = &mut lines[first..=last];
    let column = run
        .iter()
        .filter_map(|line| padding(line))
        .map(|gap| gap.start + 1)
        .max()
        .unwrap_or_default();
    for line in run {
        if let Some(gap) = padding(line) {
            line.replace_range(gap.clone(), &" ".repeat(column - gap.start));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn link(file: &str, text: &str) -> Option<Link> {
        let file = RelPath::new(file);
        Link::new(
            &file,
            &hcl::parse(&file, text).unwrap().blocks[0],
            &RelPath::new("_vend_modules/a"),
        )
    }

    #[test]
    fn a_call_is_pointed_at_its_copy_and_back() {
        #[rustfmt::skip]
        let rows = [
            ("main.tf", r#"module "m" { source = "../a" }"#, r#"module "m" { source = "./_vend_modules/a" }"#),
            ("x/main.tf", "module m {\r\n  source = \"../../a\" # why\r\n}", "module m {\r\n  source = \"../_vend_modules/a\" # why\r\n}"),
            ("main.tf", "module \"m\" {\n  source  = \"a/b/c\"\n  version = \"~> 1\"\n  id      = 1\n  tags = {\n  }\n}\n",
                        "module \"m\" {\n  source = \"./_vend_modules/a\"\n  # vend: version = \"~> 1\"\n  id = 1\n  tags = {\n  }\n}\n"),
            ("main.tf", "module \"m\" {\n  source = \"a/b/c\"\n  version = \"~> 1\"\n}\n", "module \"m\" {\n  source = \"./_vend_modules/a\"\n  # vend: version = \"~> 1\"\n}\n"),
            ("x_override.tf", "module \"m\" {\n  version = \"> 1\"\n  text    = <<E\n  a    = b\nE\n}\n", "module \"m\" {\n  # vend: version = \"> 1\"\n  text = <<E\n  a    = b\nE\n}\n"),
            ("main.tf.json", r#"{"module": {"m": {"source": "a/b/c", "version": "> 1"}}}"#, r#"{"module": {"m": {"source": "./_vend_modules/a", "//": "> 1"}}}"#),
        ];
        for (file, before, after) in rows {
            let link = link(file, before).unwrap();
            assert_eq!(link.apply(before).unwrap(), after);
            assert_eq!(link.undo(after).unwrap(), before);
        }
    }

    #[test]
    fn undoing_keeps_an_edit_beside_the_source() {
        let before = "module \"m\" {\n  source  = \"a/b/c\"\n  version = \"~> 1\"\n}\n";
        let link = link("main.tf", before).unwrap();
        let edited = link.apply(before).unwrap().replace("}\n", "  id = 1\n}\n");
        assert_eq!(
            link.undo(&edited).unwrap(),
            before.replace("}\n", "  id      = 1\n}\n")
        );
        assert_eq!(link.undo(&edited.replace("_vend_modules/a", "mine")), None);
    }

    #[test]
    fn a_computed_source_gets_no_link() {
        assert_eq!(
            link("main.tf", "module \"m\" {\n  source = local.a\n}\n"),
            None
        );
    }
}
