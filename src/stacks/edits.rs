//! Collects the values to write into users' files, so that each file is rewritten only once.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::Range;

use rayon::prelude::*;

use crate::model::{Cause, ChangeSet, Diagnostic, Error, Files, RelPath, Result, Site, Stage};
use crate::syntax::yaml;
use crate::syntax::yaml::Node;
use crate::syntax::yaml::edit::Assignment;

/// How to quote a value when it replaces another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Syntax {
    /// The value is written exactly as given.
    Verbatim,
    /// The value keeps the quotes of the YAML scalar that it replaces, and gets quotes if it needs
    /// them.
    YamlScalar,
    JsonString,
}

/// The values to write, for each file. An edit addresses either a range of bytes or a path of YAML
/// keys.
#[derive(Default)]
pub struct Edits(BTreeMap<RelPath, FileEdits>);

#[derive(Default)]
struct FileEdits {
    replacements: Vec<Replacement>,
    by_path: Vec<Assignment>,
    /// The YAML values to remove, as line numbers with their keys.
    removed: BTreeMap<u32, String>,
}

#[derive(PartialEq)]
struct Replacement {
    span: Range<usize>,
    value: String,
    syntax: Syntax,
}

impl Edits {
    pub fn replace(&mut self, file: &RelPath, span: Range<usize>, value: String, syntax: Syntax) {
        let edits = self.0.entry(file.clone()).or_default();
        edits.replacements.push(Replacement {
            span,
            value,
            syntax,
        });
    }

    /// Sets a key of a YAML file, making the maps on the way to it.
    pub fn set(&mut self, file: &RelPath, keys: &[&str], value: String) {
        let keys = keys.iter().map(|key| (*key).to_owned()).collect();
        let edits = self.0.entry(file.clone()).or_default();
        edits.by_path.push(Assignment { keys, value });
    }

    /// Removes a key from a YAML file, given the place of its value. The same file must not get any
    /// other kind of edit in this set.
    pub fn remove(&mut self, site: &Site, key: &str) {
        let edits = self.0.entry(site.file.clone()).or_default();
        edits.removed.insert(site.line, key.to_owned());
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn apply(self, files: &dyn Files) -> Result<ChangeSet> {
        let edited = self.0.into_par_iter().map(|(file, edits)| {
            let text = edits.apply(&file, files.text(&file)?.unwrap_or_default())?;
            Ok((file, text))
        });
        let mut changes = ChangeSet::default();
        for (file, text) in Error::collect(edited.collect::<Vec<_>>())? {
            changes.write(files, &file, &text)?;
        }
        Ok(changes)
    }
}

impl FileEdits {
    /// Sorts the replacements by position and removes duplicates. Fails if two replacements
    /// overlap.
    fn sort_replacements(&mut self, file: &RelPath) -> Result<()> {
        self.replacements
            .sort_by_key(|replacement| replacement.span.start);
        self.replacements.dedup();
        let collides = |pair: &[Replacement]| {
            pair[0].span.end > pair[1].span.start || pair[0].span.start == pair[1].span.start
        };
        if !self.replacements.windows(2).any(collides) {
            return Ok(());
        }
        Diagnostic::error("two pins would be written in the same place")
            .at(file)
            .hint("move them one at a time, with `--instance`")
            .caused_by(Cause::EditsCollide)
            .fail()
    }

    fn apply(mut self, file: &RelPath, mut text: String) -> Result<String> {
        self.sort_replacements(file)?;
        for (line, key) in self.removed.iter().rev() {
            text = yaml::edit::remove_entry(file, &text, key, *line)?;
        }
        // Replace from the end of the file, so that earlier byte ranges stay valid.
        for Replacement {
            span,
            value,
            syntax,
        } in self.replacements.into_iter().rev()
        {
            match syntax {
                Syntax::Verbatim => text.replace_range(span, &value),
                Syntax::JsonString => {
                    text.replace_range(span, &serde_json::Value::from(value).to_string());
                }
                Syntax::YamlScalar => yaml::edit::replace_scalar(&mut text, span, &value),
            }
        }
        if self.by_path.len() > 1
            && let Some(edited) = yaml::edit::set_together(file, &text, &self.by_path)
        {
            return Ok(edited);
        }
        for assignment in &self.by_path {
            let keys = assignment.path();
            let value = &assignment.value;
            if Node::parse(file, &text).is_err() {
                let hint = format!(
                    "set `{}` to `{value}` there by hand, or move the stack to a plain YAML file",
                    keys.join(".")
                );
                return Diagnostic::error(
                    "cannot add a pin to this file, because it is a template and not plain YAML",
                )
                .at(file)
                .hint(hint)
                .fail();
            }
            text = yaml::edit::set(file, &text, &keys, value)?;
        }
        Ok(text)
    }
}

/// A pin that an Atmos instance inherits today, and that must now be written in a file that belongs
/// to its stage.
pub struct NewPin {
    pub stack_path: RelPath,
    pub stage: Option<Stage>,
    /// The path from the top of the file: `components`, the instance's type, its name, and then the
    /// pin's own keys.
    pub keys: Vec<String>,
    pub value: String,
}

impl NewPin {
    pub fn path(&self) -> Vec<&str> {
        self.keys.iter().map(String::as_str).collect()
    }
}

/// Collects the edits and refusals of one move, as each [`PinForm`] handles its pin.
pub struct PinEditor<'a> {
    pub files: &'a dyn Files,
    pub edits: Edits,
    pub new_pins: Vec<NewPin>,
    /// Pins that cannot be moved. They are reported together.
    pub refusals: Vec<Diagnostic>,
    shared: HashSet<&'a Site>,
    documents: HashMap<RelPath, Option<Node>>,
}

impl<'a> PinEditor<'a> {
    pub(super) fn new(files: &'a dyn Files, shared: HashSet<&'a Site>) -> Self {
        Self {
            files,
            edits: Edits::default(),
            new_pins: Vec::new(),
            refusals: Vec::new(),
            shared,
            documents: HashMap::new(),
        }
    }

    /// Whether editing the text at `site` would affect others. That is the case if the text also
    /// pins an instance that is not moving to the same version, or if another stage could inherit
    /// it.
    pub fn is_shared(&self, site: &Site) -> bool {
        self.shared.contains(site)
    }

    /// Parses a file as YAML, or returns `None` if it is not valid YAML before its templates are
    /// rendered.
    pub fn yaml(&mut self, file: &RelPath) -> Option<Node> {
        let parse = || Node::parse(file, &self.files.text(file).ok()??).ok();
        self.documents
            .entry(file.clone())
            .or_insert_with(parse)
            .clone()
    }
}
