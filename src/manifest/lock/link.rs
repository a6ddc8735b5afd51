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

use std::collections::BTreeMap;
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

/// Returns the bytes of a file that are enough to make and undo the link of one of its blocks. A
/// file may have hundreds of calls, and parsing all of it for each would take quadratic time. A
/// block of a JSON file cannot be parsed by itself, so that cost remains for JSON.
pub fn extent(file: &RelPath, text: &str, block: &Block) -> Range<usize> {
    if is_json(file) {
        0..text.len()
    } else {
        block.span.clone()
    }
}

/// Gives each link of one file to `edit`, which is [`Link::apply`] or [`Link::undo`]. A link for
/// which `edit` fails is skipped. Returns `None` if no link made an edit.
pub(super) fn edit_all(
    links: &[&Link],
    text: &str,
    edit: fn(&Link, &str) -> Option<String>,
) -> Option<String> {
    let file = &links.first()?.file;
    let parsed = hcl::parse(file, text).ok()?;
    let by_name = BTreeMap::from_iter(links.iter().map(|link| (link.name.as_str(), *link)));
    let mut edited = text.to_owned();
    let mut is_edited = false;
    let blocks = parsed
        .blocks("module")
        .filter_map(|block| Some((*by_name.get(block.label())?, block)));
    // An edit moves everything after it, so the last block comes first.
    for (link, block) in Vec::from_iter(blocks).into_iter().rev() {
        let span = extent(file, &edited, block);
        if let Some(new) = edit(link, &edited[span.clone()]) {
            edited.replace_range(span, &new);
            is_edited = true;
        }
    }
    is_edited.then_some(edited)
}

impl Link {
    /// Makes the link for the call `name` in `text`, which is the block's [`extent`] in `file`.
    /// Returns `None` unless the source and the version are plain text, and the edit can be undone
    /// exactly.
    pub fn new(file: &RelPath, text: &str, name: &str, to: &RelPath) -> Option<Self> {
        let block = &block_in(file, text, name)?;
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
        let link = Self {
            file: file.clone(),
            name: name.to_owned(),
            source: literal("source")?,
            version: literal("version")?,
            aligned: aligned && !is_json(file),
            to: to.clone(),
        };
        let edited = link.apply(text)?;
        (hcl::parse(file, &edited).is_ok() && link.undo(&edited)? == text).then_some(link)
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
        let span = block_in(&self.file, &text, &self.name)?.span;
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

    fn attribute(&self, text: &str, name: &str) -> Option<Expr> {
        block_in(&self.file, text, &self.name)?
            .attribute(name)
            .cloned()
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

fn block_in(file: &RelPath, text: &str, name: &str) -> Option<Block> {
    let blocks = hcl::parse(file, text).ok()?.blocks;
    blocks
        .into_iter()
        .find(|block| block.kind == "module" && block.label() == name)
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
        let to = RelPath::new("_vend_modules/a");
        Link::new(&RelPath::new(file), text, "m", &to)
    }

    #[test]
    fn editing_all_calls_at_once_equals_editing_one_after_the_other() {
        let native = |name| {
            format!("  module \"{name}\" {{ # é\n  source  = \"a/b/c\"\n  version = \"~> 1\"\n}}\n")
        };
        let json = |name| format!(r#""{name}": {{"source": "a/b/c", "version": "> 1"}}"#);
        let names = ["z", "kept", "m"];
        for (file, text) in [
            ("main.tf", names.map(native).concat()),
            (
                "main.tf.json",
                format!(r#"{{"module": {{{}}}}}"#, names.map(json).join(", ")),
            ),
        ] {
            let (file, to) = (RelPath::new(file), RelPath::new("_vend_modules/a"));
            let [m, z] = ["m", "z"].map(|name| Link::new(&file, &text, name, &to).unwrap());
            let edited = edit_all(&[&m, &z], &text, Link::apply).unwrap();
            assert_eq!(edited, z.apply(&m.apply(&text).unwrap()).unwrap());
            assert_eq!(edit_all(&[&m, &z], &edited, Link::undo).unwrap(), text);
            assert_eq!(edit_all(&[&m, &z], &edited, Link::apply), None);
        }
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
