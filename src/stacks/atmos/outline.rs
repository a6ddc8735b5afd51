//! Detects edits that change only the `vars` of instances. Such edits seldom affect a pin, so the
//! history can often skip resolving the stack again.

use std::cell::RefCell;
use std::collections::BTreeSet;

use super::early::ManifestText;
use crate::model::{Files, RelPath};
use crate::stacks::unit::Dependencies;
use crate::syntax::template;
use crate::syntax::yaml::{Map, Node, Value};

/// The path from the top of a manifest to an instance's `vars`. `None` matches any key.
const WAY_TO_VARIABLES: [Option<&str>; 4] = [Some("components"), None, None, Some("vars")];

/// Returns the names of the variables that an edit changed, or `None` if the edit changed anything
/// else.
pub fn changed_variables(
    path: &RelPath,
    before: &dyn Files,
    after: &dyn Files,
) -> Option<BTreeSet<String>> {
    let old = ManifestText::read(before, path).ok()?;
    let new = ManifestText::read(after, path).ok()?;
    let mut names = BTreeSet::new();
    collect(
        old.body.as_ref().ok()?,
        new.body.as_ref().ok()?,
        &WAY_TO_VARIABLES,
        &mut names,
    )?;
    Some(names)
}

fn collect(
    old: &Node,
    new: &Node,
    way: &[Option<&str>],
    names: &mut BTreeSet<String>,
) -> Option<()> {
    if is_alike(old, new) {
        return Some(());
    }
    let old = untagged_map(old)?;
    let new = untagged_map(new)?;
    let Some((step, rest)) = way.split_first() else {
        return collect_variables(old, new, names);
    };
    if !old.keys().eq(new.keys()) {
        return None;
    }
    for ((key, old), new) in old.iter().zip(new.values()) {
        if step.is_none_or(|step| step == &**key) {
            collect(old, new, rest, names)?;
        } else if !is_alike(old, new) {
            return None;
        }
    }
    Some(())
}

fn collect_variables(old: &Map, new: &Map, names: &mut BTreeSet<String>) -> Option<()> {
    for name in old.keys().chain(new.keys()) {
        let values = [old.get(name), new.get(name)];
        if matches!(values, [Some(old), Some(new)] if is_alike(old, new)) {
            continue;
        }
        // A key that holds a template or a delimiter can expand to a different key.
        let is_word = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        if !is_word || values.into_iter().flatten().any(may_fail) {
            return None;
        }
        names.insert(name.to_string());
    }
    Some(())
}

/// Whether a value has a template or a YAML function. If one of those fails, the whole file becomes
/// unreadable, so the edit cannot be skipped.
fn may_fail(value: &Node) -> bool {
    value.any(&|node| {
        node.tag().is_some()
            || node.as_str().is_some_and(template::has_actions)
            || node.entries().any(|(key, _)| template::has_actions(key))
    })
}

fn untagged_map(node: &Node) -> Option<&Map> {
    if node.tag().is_some() {
        None
    } else {
        node.as_map()
    }
}

/// Whether two values are equal, including their quoting and the order of their keys.
fn is_alike(old: &Node, new: &Node) -> bool {
    let has_same_shape = match (old.value(), new.value()) {
        (Value::Null, Value::Null) => true,
        (
            Value::Scalar {
                text: a,
                plain: is_a_plain,
            },
            Value::Scalar {
                text: b,
                plain: is_b_plain,
            },
        ) => a == b && is_a_plain == is_b_plain,
        (Value::List(a), Value::List(b)) => a.len() == b.len(),
        (Value::Map(a), Value::Map(b)) => a.keys().eq(b.keys()),
        _ => false,
    };
    has_same_shape
        && old.tag() == new.tag()
        && old
            .children()
            .zip(new.children())
            .all(|(old, new)| is_alike(old, new))
}

/// The files that a stack read, the places where it looked for more, and the variables that it
/// asked for.
#[derive(Default)]
pub struct Footprint {
    pub reads: BTreeSet<RelPath>,
    /// The subset of `reads` that `!include` read.
    pub included: BTreeSet<RelPath>,
    pub watches: BTreeSet<RelPath>,
    pub variables: RefCell<AskedVariables>,
}

/// The names that were looked up in instances' `vars`.
#[derive(Default)]
pub struct AskedVariables {
    names: BTreeSet<String>,
    is_all: bool,
}

impl AskedVariables {
    /// Notes that a variable was looked up. `None` means that all variables were read at once.
    pub fn add(&mut self, name: Option<&str>) {
        match name {
            Some(name) if self.names.contains(name) => {}
            Some(name) => _ = self.names.insert(name.to_owned()),
            None => self.is_all = true,
        }
    }
}

impl Footprint {
    pub fn dependencies(&self) -> Dependencies {
        let variables = self.variables.borrow();
        if variables.is_all {
            return Dependencies::Everything;
        }
        Dependencies::Outline {
            whole_files: self.included.clone(),
            variables: variables.names.clone(),
        }
    }
}
