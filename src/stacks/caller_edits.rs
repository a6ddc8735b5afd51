//! Edits a caller's inputs and `moved` blocks, always in the stack's own files.

use std::fmt;

use super::caller::{Argument, Caller, CallerForm, Spelling};
use crate::interface::MovedAddress;
use crate::model::RelPath;
use crate::syntax::hcl::edit::{Entries, line_end};
use crate::syntax::hcl::{self, Expr, Form};
use crate::syntax::yaml::{self, Node};

#[derive(Clone)]
pub enum InputEdit {
    /// Renames the input `from`, whose value is `argument`, to `to`. If `from` is inherited, the
    /// inherited line stays where it is.
    Rename {
        from: String,
        to: String,
        argument: Argument,
    },
    Remove(String),
    /// Gives an input the value that it had in this stack before.
    Restore(String, Argument),
}

impl fmt::Display for InputEdit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Rename { from, to, argument } if argument.is_own => {
                write!(f, "input `{from}` is renamed to `{to}`")
            }
            Self::Rename { from, to, .. } => {
                write!(f, "input `{to}` gets the inherited value of `{from}`")
            }
            Self::Remove(name) => write!(f, "input `{name}` is removed"),
            Self::Restore(name, _) => write!(f, "input `{name}` gets its earlier value back"),
        }
    }
}

impl Caller {
    /// Applies an edit to the `text` of the caller's file. Returns `None` if the file is written in
    /// a way that vend cannot edit.
    pub fn edited(&self, text: &str, edit: &InputEdit) -> Option<String> {
        match (edit, &self.form) {
            (_, CallerForm::Atmos(keys)) => edit_yaml(&self.file, text, keys, edit),
            (InputEdit::Rename { from, to, argument }, _) if argument.is_own => {
                self.edit_hcl(text, from, |entries| entries.rename(from, to))
            }
            (InputEdit::Remove(name), _) => {
                self.edit_hcl(text, name, |entries| entries.remove(name))
            }
            (
                InputEdit::Rename {
                    to: name, argument, ..
                }
                | InputEdit::Restore(name, argument),
                _,
            ) => {
                let Spelling::Hcl {
                    text: value,
                    follows,
                } = &argument.spelling
                else {
                    return None;
                };
                self.edit_hcl(&self.with_inputs(text)?, name, |entries| {
                    entries.set(name, value, follows.as_deref())
                })
            }
        }
    }

    /// Gives a Terragrunt unit an `inputs` object of its own, if it has none.
    fn with_inputs(&self, text: &str) -> Option<String> {
        let has_inputs = self.is_module()
            || hcl::parse(&self.file, text)
                .ok()?
                .attribute("inputs")
                .is_some();
        Some(if has_inputs {
            text.to_owned()
        } else {
            appended(text, "inputs = {}\n")
        })
    }

    fn edit_hcl(
        &self,
        text: &str,
        input: &str,
        edit: impl Fn(&Entries<'_>) -> Option<String>,
    ) -> Option<String> {
        let file = hcl::parse(&self.file, text)
            .ok()
            .filter(|_| !self.file.name().ends_with(".json"))?;
        let (span, entries) = if let CallerForm::Module { name, .. } = &self.form {
            let block = file.blocks("module").find(|block| block.label() == name)?;
            (block.span.clone(), block.attributes.as_slice())
        } else {
            let objects = || {
                merged_parts(file.attribute("inputs"))
                    .filter(|part| matches!(part.form, Form::Object(_)))
            };
            let object = objects()
                .rfind(|object| object.get(input).is_some())
                .or(objects().next_back())?;
            (object.span.clone(), object.entries())
        };
        edit(&Entries {
            text,
            span,
            entries,
        })
    }
}

/// Returns the arguments of a `merge` call, or else the expression itself. Later arguments take
/// precedence.
pub(super) fn merged_parts(inputs: Option<&Expr>) -> impl DoubleEndedIterator<Item = &Expr> {
    inputs.into_iter().flat_map(|inputs| match &inputs.form {
        Form::Call(function, parts) if function == "merge" => parts.as_slice(),
        _ => std::slice::from_ref(inputs),
    })
}

fn edit_yaml(file: &RelPath, text: &str, keys: &[String; 4], edit: &InputEdit) -> Option<String> {
    let vars = keys.each_ref().map(String::as_str);
    let root = Node::parse(file, text).ok()?;
    let own = |name: &str| root.at(&vars)?.get(name);
    let without = |name: &str| match own(name) {
        Some(value) => yaml::edit::remove_entry(file, text, name, value.site()?.line).ok(),
        None => Some(text.to_owned()),
    };
    let (old, name, argument) = match edit {
        InputEdit::Remove(name) => return without(name),
        InputEdit::Rename { from, to, argument } => (from, to, argument),
        InputEdit::Restore(name, argument) => (name, name, argument),
    };
    let Spelling::Yaml(value) = &argument.spelling else {
        return None;
    };
    let is_scalar = |node: &Node| {
        node.as_str().is_some_and(|text| !text.contains('\n')) && node.tag().is_none()
    };
    match own(old) {
        Some(written) if old != name && written == value => {
            yaml::edit::rename_key(file, text, &[&vars[..], &[old]].concat(), name)
        }
        Some(written) if old == name && is_scalar(written) && is_scalar(value) => {
            let span = written.site()?.span?;
            Some(
                [
                    &text[..span.start],
                    &yaml::edit::inline(value),
                    &text[span.end..],
                ]
                .concat(),
            )
        }
        // A map may be merged from several files, so the whole of it is written out.
        _ => yaml::edit::put(file, &without(old)?, &[&vars[..], &[name]].concat(), value).ok(),
    }
}

/// Appends a top-level block to a file's text, after an empty line and with the file's own line
/// endings.
pub fn appended(text: &str, block: &str) -> String {
    let end = line_end(text);
    let gap = match text {
        "" => 0,
        _ if text.ends_with('\n') => 1,
        _ => 2,
    };
    [text, &end.repeat(gap), &block.replace('\n', end)].concat()
}

/// Removes a `moved` block from a file's text, together with the empty line above it.
pub fn without_moved_block(file: &RelPath, text: &str, unwanted: &MovedAddress) -> Option<String> {
    let parsed = hcl::parse(file, text)
        .ok()
        .filter(|_| !file.name().ends_with(".json"))?;
    let block = parsed
        .blocks("moved")
        .find(|block| MovedAddress::of_block(block).as_ref() == Some(unwanted))?;
    let end = line_end(text);
    let (before, after) = (&text[..block.span.start], &text[block.span.end..]);
    let before = before
        .strip_suffix(end)
        .filter(|rest| rest.ends_with('\n'))
        .unwrap_or(before);
    Some([before, after.strip_prefix(end).unwrap_or(after)].concat())
}
