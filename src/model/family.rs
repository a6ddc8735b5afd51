//! Families of version folders: which component and version a folder stands for.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::version::{Number, is_commit_like};
use super::{Files, RelPath, Version};
use crate::model::address::normalised;

/// The pattern of one component's version folders: a path with a gap for the version. For example,
/// `components/vpc/1.2.3` and `components/vpc/1.3.0` are both in the family `components/vpc/*`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Family {
    pub prefix: String,
    pub suffix: String,
}

impl Family {
    /// The family of a folder whose path contains `version`. None if the path does not contain it.
    pub fn around(folder: &RelPath, version: &Version) -> Option<Self> {
        let text = folder.as_str();
        let in_number = |c: char| c.is_ascii_digit() || c == '.';
        text.rmatch_indices(version.as_str())
            .find_map(|(start, found)| {
                let prefix = &text[..start];
                let suffix = &text[start + found.len()..];
                let stem = prefix.strip_suffix('v').unwrap_or(prefix);
                let whole = !found.is_empty()
                    && !stem.ends_with(char::is_alphanumeric)
                    && !suffix.starts_with(|c: char| c.is_alphanumeric() || in_number(c));
                whole.then(|| Self {
                    prefix: prefix.to_owned(),
                    suffix: suffix.to_owned(),
                })
            })
    }

    /// The family whose versions are inside the folder, as in `vpc/1.2.3`.
    pub fn nested(folder: &RelPath) -> Self {
        Self {
            prefix: format!("{folder}/"),
            suffix: String::new(),
        }
    }

    /// The family whose versions are beside the folder, as in `vpc-1.2.3`.
    pub fn siblings(folder: &RelPath) -> Self {
        Self {
            prefix: format!("{folder}-"),
            suffix: String::new(),
        }
    }

    pub fn folder(&self, version: &Version) -> RelPath {
        RelPath::new(&format!("{}{version}{}", self.prefix, self.suffix))
    }

    /// The folder whose entries are this family's versions, or hold them.
    pub fn parent(&self) -> RelPath {
        RelPath::new(
            self.prefix
                .rsplit_once('/')
                .map_or("", |(parent, _)| parent),
        )
    }

    /// The path without its version: `components/terraform/vpc`.
    pub fn stem(&self) -> RelPath {
        let prefix = self
            .prefix
            .strip_suffix('v')
            .filter(|stem| stem.ends_with(['/', '-', '_']))
            .unwrap_or(&self.prefix);
        RelPath::new(&format!(
            "{}{}",
            prefix.trim_end_matches(['-', '_', '@', '.']),
            self.suffix
        ))
    }

    /// The version of `folder`, if it is of this family and looks like one. `vpc-flow-logs` is no
    /// version of `vpc`.
    pub fn version_of(&self, folder: &RelPath) -> Option<Version> {
        let text = folder
            .as_str()
            .strip_prefix(&self.prefix)?
            .strip_suffix(&self.suffix)?;
        let plausible = Number::parse(text)
            .is_some_and(|number| number.series.is_empty() || self.prefix.ends_with('/'))
            || is_commit_like(text);
        (plausible && !text.contains('/')).then(|| Version::new(text))
    }
}

/// What the manifests and the lock say about which version a folder or a commit is.
#[derive(Clone, Debug, Default)]
pub struct Families {
    exact: HashMap<RelPath, Option<(Family, Version)>>,
    known: Vec<Family>,
    /// The local folders that components are vendored or frozen from.
    sources: HashSet<RelPath>,
    /// The components that the history has records of.
    recorded: HashSet<String>,
    /// Which tag each locked commit of a remote module is.
    pub tags: CommitTags,
}

/// The tags that the lock has for commits, by the normalised address of their module. A pin of a bare
/// commit counts as its tag.
#[derive(Clone, Debug, Default)]
pub struct CommitTags(HashMap<String, Vec<(String, Version)>>);

impl CommitTags {
    /// Adds the tags of one module. `locked` has the commit or digest of each of its versions.
    pub fn declare(&mut self, address: &str, locked: &BTreeMap<Version, String>) {
        let known = self.0.entry(normalised(address)).or_default();
        known.extend(
            locked
                .iter()
                .map(|(version, commit)| (commit.clone(), version.clone())),
        );
    }

    /// The tag that a commit stands for.
    ///
    /// Of several tags on one commit it is the oldest, so that a later release does not rename the commit.
    /// A commit that was promoted as a version of its own keeps that name, which its records have.
    pub fn tag_in_any_module(&self, commit: &Version) -> Option<&Version> {
        oldest_tag(self.0.values().flatten(), commit)
    }

    /// Like `tag_in_any_module`, but only among the tags of one module.
    pub fn tag_of(&self, address: &str, commit: &Version) -> Option<&Version> {
        oldest_tag(self.0.get(&normalised(address))?.iter(), commit)
    }

    /// The part that is about the modules with these normalised addresses.
    pub fn of_modules(&self, addresses: &[&String]) -> Self {
        Self(
            addresses
                .iter()
                .filter_map(|address| Some(((*address).clone(), self.0.get(*address)?.clone())))
                .collect(),
        )
    }
}

fn oldest_tag<'t>(
    locked: impl Iterator<Item = &'t (String, Version)>,
    commit: &Version,
) -> Option<&'t Version> {
    // A short commit may happen to have only digits.
    if !commit.is_digest() && !is_commit_like(commit.as_str()) {
        return None;
    }
    let on_it = locked.filter(|(locked, _)| locked.starts_with(commit.as_str()));
    let tags: Vec<&Version> = on_it.map(|(_, tag)| tag).collect();
    if tags.contains(&commit) {
        return None;
    }
    let numbered = tags
        .into_iter()
        .filter_map(|tag| Some((tag.number()?, tag)));
    Some(numbered.min_by(|a, b| a.0.order(&b.0))?.1)
}

impl Families {
    /// Notes that `folder` is vendored. `member` is its family and version. Without one, the
    /// folder's name decides whether it is a version.
    pub fn declare(&mut self, folder: &RelPath, member: Option<(Family, Version)>) {
        if let Some((family, _)) = &member {
            self.declare_family(family);
        }
        self.exact
            .entry(folder.clone())
            .or_insert_with(|| member.or_else(|| by_name(folder)));
    }

    /// Adds what `other` knows about folders and tags. Where both know a folder, this value's
    /// answer stays.
    pub fn extend(&mut self, other: Self) {
        for (address, tags) in other.tags.0 {
            self.tags.0.entry(address).or_default().extend(tags);
        }
        for (folder, member) in other.exact {
            self.declare(&folder, member);
        }
        for family in &other.known {
            self.declare_family(family);
        }
    }

    /// Whether the history has a folder of this name.
    pub fn has_history_in(&self, name: &str) -> bool {
        self.recorded.contains(name)
    }

    pub fn declare_recorded(&mut self, component: String) {
        self.recorded.insert(component);
    }

    /// Makes a folder such as `api-v2` a version if another version stands beside it.
    pub fn look_beside(&mut self, files: &dyn Files, folder: &RelPath) {
        let Some((family, _)) = by_name(folder) else {
            return;
        };
        if self.classify(folder).is_some() {
            return;
        }
        let beside = files
            .list(&folder.parent())
            .unwrap_or_default()
            .into_iter()
            .map(|entry| folder.parent().join(&entry.name));
        let mut others = beside.filter(|other| other != folder);
        if others.any(|other| by_name(&other).is_some_and(|(theirs, _)| theirs == family)) {
            self.declare_family(&family);
        }
    }

    pub fn declare_source(&mut self, folder: RelPath) {
        self.sources.insert(folder);
    }

    /// Whether a folder is a vendored folder, or lies inside one.
    pub fn is_vendored(&self, folder: &RelPath) -> bool {
        folder
            .with_ancestors()
            .any(|dir| self.exact.contains_key(&dir))
    }

    /// Whether a folder holds a component's code, which means that it cannot be a stack.
    pub fn is_component(&self, folder: &RelPath) -> bool {
        self.is_vendored(folder)
            || folder
                .with_ancestors()
                .any(|dir| self.sources.contains(&dir))
    }

    pub fn declare_family(&mut self, family: &Family) {
        if let Err(position) = self.known.binary_search(family) {
            self.known.insert(position, family.clone());
        }
    }

    /// The family and version of a folder, if it is a version folder.
    pub fn classify(&self, folder: &RelPath) -> Option<(Family, Version)> {
        if let Some(declared) = self.exact.get(folder) {
            return declared.clone();
        }
        // Beside the working folder `web`, whose versions the lock lists, a hand-written `web-v2` is another module.
        if by_name(folder).is_some_and(|(family, version)| {
            !version.as_str().contains('.') && self.sources.contains(&family.stem())
        }) {
            return None;
        }
        let of_known = self
            .known
            .iter()
            .rev()
            .find_map(|family| Some((family.clone(), family.version_of(folder)?)));
        if of_known.is_some() {
            return of_known;
        }
        let (family, version) = by_name(folder)?;
        // `api-v2` by itself may as well be the name of code that is still being edited.
        let is_plain = family.prefix.ends_with('/') || version.as_str().contains('.');
        (is_plain || self.recorded.contains(family.stem().name())).then_some((family, version))
    }
}

/// Recognises `vpc/1.2.3`, `vpc/v2`, `vpc-1.2.3` and `vpc-v2`, but not `route-53`.
pub fn by_name(folder: &RelPath) -> Option<(Family, Version)> {
    let name = folder.name();
    let (family, text) = match Number::parse(name) {
        None if name.len() == 40 && is_commit_like(name) => {
            (Family::nested(&folder.parent()), name)
        }
        None => return None,
        Some(number) if number.series.is_empty() => (Family::nested(&folder.parent()), name),
        Some(number) => {
            let text = &name[number.series.len()..];
            if !text.starts_with('v') && number.parts.len() == 1 {
                return None;
            }
            let prefix = folder.as_str().strip_suffix(text)?;
            (
                Family {
                    prefix: prefix.to_owned(),
                    suffix: String::new(),
                },
                text,
            )
        }
    };
    Some((family, Version::new(text)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn classified(families: &Families, folder: &str) -> Option<String> {
        families
            .classify(&RelPath::new(folder))
            .map(|(family, version)| format!("{} {version}", family.stem()))
    }

    #[test]
    fn names_alone_tell_version_folders_from_others() {
        let none = Families::default();
        assert_eq!(
            classified(&none, "c/eks/cluster/v1.2.3").unwrap(),
            "c/eks/cluster v1.2.3"
        );
        assert_eq!(
            classified(&none, "c/vpc-flow-1.2").unwrap(),
            "c/vpc-flow 1.2"
        );
        for plain in ["c/route-53", "c/ec2", "c/eks/cluster", "c/s3-bucket"] {
            assert_eq!(classified(&none, plain), None, "{plain}");
        }
    }

    #[test]
    fn a_declared_family_does_not_swallow_its_neighbours() {
        let folder = RelPath::new("c/vpc-main");
        let version = Version::new("main");
        let mut families = Families::default();
        families.declare(
            &folder,
            Family::around(&folder, &version).map(|family| (family, version)),
        );
        assert_eq!(classified(&families, "c/vpc-main").unwrap(), "c/vpc main");
        assert_eq!(classified(&families, "c/vpc-7").unwrap(), "c/vpc 7");
        assert_eq!(classified(&families, "c/vpc-flow-logs"), None);
        assert_eq!(
            classified(&families, "c/vpc-flow-1.2").unwrap(),
            "c/vpc-flow 1.2"
        );
    }
}
