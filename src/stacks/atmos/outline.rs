//! Tells an edit of instances' variables, which seldom bear on a pin, from any other edit.

use std::cell::RefCell;
use std::collections::BTreeSet;

use super::early::ManifestText;
use crate::model::{Files, RelPath};
use crate::stacks::unit::Dependencies;
use crate::syntax::template;
use crate::syntax::yaml::{Map, Node, Value};

/// The keys from a manifest's top to an instance's variables. None stands for any.
const WAY_TO_VARIABLES: [Option<&str>; 4] = [Some("components"), None, None, Some("vars")];

/// The names of the variables that an edit changed. None if it changed anything else.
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
        // A key may hold a template or a delimiter, and then stands for another.
        let is_word = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        if !is_word || values.into_iter().flatten().any(may_fail) {
            return None;
        }
        names.insert(name.to_string());
    }
    Some(())
}

/// A template or a function that fails takes its whole file with it.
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

/// Equal, also in quoting and in the order of keys.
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
    /// Those of them that `!include` read.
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
    /// With no name, all were asked for at once.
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
