//! Chooses the files in which to write the settings that keep state addresses as they are.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::anchor::{Addressing, KeyValue, Need};
use crate::model::{Files, InstanceId, RelPath};
use crate::stacks::Edits;
use crate::syntax::yaml::Node;

/// One entry under `components` in one file.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Definition<'a> {
    file: &'a RelPath,
    kind: &'a str,
    name: &'a str,
}

impl Definition<'_> {
    /// Whether a value written here would reach the instance.
    fn reaches(&self, instance: &Addressing) -> bool {
        let is_named =
            *instance.id.name == *self.name || instance.bases.iter().any(|base| base == self.name);
        instance.id.kind.as_str() == self.kind && is_named && instance.reads.contains(self.file)
    }

    fn write(&self, setting: &KeyValue, edits: &mut Edits) {
        let mut path = vec!["components", self.kind, self.name];
        path.extend(setting.keys.iter().map(String::as_str));
        edits.set(self.file, &path, setting.value.clone());
    }
}

/// Writes each needed setting in its stack's own file.
pub fn in_own_stack(needs: &[Need<'_>], edits: &mut Edits) {
    for need in needs {
        let own = Definition {
            file: &need.of.stack_path,
            kind: need.of.id.kind.as_str(),
            name: &need.of.id.name,
        };
        own.write(&need.in_own_stack, edits);
    }
}

/// Writes each needed setting in a shared file, if every instance that the file reaches needs the
/// same setting. The remaining settings go in each stack's own file.
pub fn shared(files: &dyn Files, everyone: &[Addressing], needs: Vec<Need<'_>>, edits: &mut Edits) {
    let mut alike: BTreeMap<Option<KeyValue>, Vec<Need<'_>>> = BTreeMap::new();
    for need in needs {
        alike.entry(need.shared.clone()).or_default().push(need);
    }
    let mut parsed = HashMap::new();
    for (setting, mut waiting) in alike {
        if let Some(setting) = setting {
            let wanting: BTreeSet<(&RelPath, &InstanceId)> = waiting
                .iter()
                .map(|need| (&need.of.stack_path, &need.of.id))
                .collect();
            let mut places = BTreeSet::new();
            for need in &waiting {
                places.extend(definitions(files, &mut parsed, need.of, &setting));
            }
            places.retain(|place| {
                everyone
                    .iter()
                    .filter(|other| place.reaches(other))
                    .all(|other| wanting.contains(&(&other.stack_path, &other.id)))
            });
            while let Some(place) = widest(&places, &waiting) {
                place.write(&setting, edits);
                waiting.retain(|need| !place.reaches(need.of));
            }
        }
        in_own_stack(&waiting, edits);
    }
}

/// Lists the entries in imported files from which an instance could inherit `setting`.
fn definitions<'a>(
    files: &dyn Files,
    parsed: &mut HashMap<RelPath, Option<Node>>,
    instance: &'a Addressing,
    setting: &KeyValue,
) -> Vec<Definition<'a>> {
    let kind = instance.id.kind.as_str();
    let mut names: Vec<&str> = vec![&instance.id.name];
    // Only backend settings may go on a base. A workspace or a pin there would also apply to
    // instances that inherit from the base later.
    if setting.keys[0] == "backend" {
        names.extend(instance.bases.iter().map(String::as_str));
    }
    let mut found = Vec::new();
    for file in instance
        .reads
        .iter()
        .filter(|file| !file.is_outside() && **file != instance.stack_path)
    {
        let root = parsed
            .entry(file.clone())
            .or_insert_with(|| Node::parse(file, &files.text(file).ok()??).ok());
        let Some(defined) = root
            .as_ref()
            .and_then(|root| root.at(&["components", kind]))
        else {
            continue;
        };
        for name in names.iter().filter(|name| defined.get(name).is_some()) {
            found.push(Definition { file, kind, name });
        }
    }
    found
}

/// Picks the place that reaches the most instances which still need the setting, or `None` if no
/// place reaches any.
fn widest<'a>(places: &BTreeSet<Definition<'a>>, waiting: &[Need<'_>]) -> Option<Definition<'a>> {
    let reach =
        |place: &Definition<'_>| waiting.iter().filter(|need| place.reaches(need.of)).count();
    places
        .iter()
        .copied()
        .filter(|place| reach(place) > 0)
        .max_by_key(|place| (reach(place), Reverse(place.name.len())))
}
