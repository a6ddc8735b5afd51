//! Turns moves into edits: in place where a line serves only what moves, else an override in the
//! stack's own file.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::Range;

use super::{Stacks, terraform};
use crate::model::instance::{Code, Pin, PinForm, Site};
use crate::model::{ChangeSet, Diagnostic, Error, Files, Instance, RelPath, Result, Version};
use crate::syntax::yaml::{Node, edit};

/// One instance and what it is to run.
#[derive(Clone)]
pub struct Repin<'a> {
    pub instance: &'a Instance,
    pub version: Version,
    /// The version's folder, for an instance that runs from one.
    pub dir: Option<RelPath>,
    /// The commit or digest of a remote version, where that is known.
    pub revision: Option<String>,
}

impl Repin<'_> {
    /// The keys below the instance that hold the pin, and their new value.
    fn setting(&self, pin: &Pin) -> (&'static [&'static str], String) {
        match (&pin.form, &self.instance.code, &self.dir) {
            (PinForm::SourceRef { uri, in_map }, ..) => (
                if *in_map {
                    &["source", "uri"]
                } else {
                    &["source"]
                },
                with_query(uri.expose(), "ref", self.version.as_str()),
            ),
            (PinForm::MetadataComponent, Code::Folder { base, .. }, Some(dir)) => {
                (&["metadata", "component"], dir.seen_from(base).to_string())
            }
            _ => (&["source", "version"], self.version.to_string()),
        }
    }
}

/// The bytes of the value of `key` in an address's query.
pub fn query_value(address: &str, key: &str) -> Option<Range<usize>> {
    let start = ['?', '&']
        .iter()
        .find_map(|sign| address.find(&format!("{sign}{key}=")))?
        + key.len()
        + 2;
    Some(
        start
            ..address[start..]
                .find('&')
                .map_or(address.len(), |length| start + length),
    )
}

pub fn with_query(address: &str, key: &str, value: &str) -> String {
    let mut address = address.to_owned();
    if let Some(span) = query_value(&address, key) {
        address.replace_range(span, value);
    }
    address
}

/// Values to write: in YAML by span or by path, in HCL by span.
#[derive(Default)]
pub struct Edits(BTreeMap<RelPath, FileEdits>);

#[derive(Default)]
struct FileEdits {
    by_start: BTreeMap<usize, (Range<usize>, String)>,
    by_path: Vec<(Vec<String>, String)>,
}

impl Edits {
    pub fn splice(&mut self, file: &RelPath, span: Range<usize>, value: String) {
        self.0
            .entry(file.clone())
            .or_default()
            .by_start
            .insert(span.start, (span, value));
    }

    /// Sets `keys` below an instance's own entry in `file`.
    pub fn set(&mut self, file: &RelPath, instance: &Instance, keys: &[&str], value: String) {
        self.set_path(
            file,
            &[&["components", &instance.id.kind, &instance.id.name], keys].concat(),
            value,
        );
    }

    pub fn set_path(&mut self, file: &RelPath, path: &[&str], value: String) {
        self.0
            .entry(file.clone())
            .or_default()
            .by_path
            .push((path.iter().map(|key| (*key).to_owned()).collect(), value));
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn apply(self, files: &dyn Files) -> Result<ChangeSet> {
        let mut changes = ChangeSet::default();
        Error::collect(self.0.into_iter().map(|(file, edits)| {
            let mut text = files.text(&file)?.unwrap_or_default();
            for (span, value) in edits.by_start.into_values().rev() {
                if terraform::is_source_file(&file) {
                    text.replace_range(span, &value)
                } else {
                    edit::replace_scalar(&mut text, span, &value)
                }
            }
            for (path, value) in &edits.by_path {
                let path: Vec<&str> = path.iter().map(String::as_str).collect();
                if Node::parse(&file, &text).is_err() {
                    let hint = format!(
                        "set `{}` to `{value}` there by hand, or move the stack to a plain YAML \
                         file",
                        path.join(".")
                    );
                    return Diagnostic::error(
                        "cannot add a pin to a file that is YAML only once rendered",
                    )
                    .at(&file)
                    .hint(hint)
                    .fail();
                }
                text = edit::set(&file, &text, &path, value)?;
            }
            changes.write(files, &file, &text)
        }))?;
        Ok(changes)
    }
}

pub fn repin(files: &dyn Files, stacks: &Stacks, moves: &[Repin<'_>]) -> Result<ChangeSet> {
    let shared = shared_sites(stacks, moves);
    let mut edits = Edits::default();
    let mut documents = HashMap::new();
    let mut refusals = Vec::new();
    for (repin, pin) in moves
        .iter()
        .flat_map(|repin| repin.instance.pins.iter().map(move |pin| (repin, pin)))
    {
        if let (PinForm::Hcl(hcl), Some(site)) = (&pin.form, &pin.site) {
            let splices = match site.span.as_ref().filter(|_| !shared.contains(site)) {
                Some(span) => terraform::edit::in_place(files, repin, hcl, site, span)?
                    .into_iter()
                    .map(|splice| (&site.file, splice))
                    .collect(),
                None if site.file != pin.home => {
                    vec![(
                        &pin.home,
                        terraform::edit::overriding(files, repin, hcl, &pin.home)?,
                    )]
                }
                None => Vec::new(),
            };
            for (file, (span, text)) in splices {
                edits.splice(file, span, text);
            }
            continue;
        }
        let (keys, value) = repin.setting(pin);
        let mut document = |file: &RelPath| -> Option<Node> {
            documents
                .entry(file.clone())
                .or_insert_with(|| Node::parse(file, &files.text(file).ok()??).ok())
                .clone()
        };
        match &pin.site {
            Some(
                site @ Site {
                    file,
                    span: Some(span),
                    ..
                },
            ) if !shared.contains(site)
                && !file.is_outside()
                && !document(file).is_some_and(|root| feeds_other_values(&root, span)) =>
            {
                edits.splice(file, span.clone(), value);
            }
            Some(site @ Site { span: None, .. })
                if site.file == pin.home
                    && document(&pin.home)
                        .is_none_or(|root| sets_itself(&root, repin.instance, keys)) =>
            {
                let message = format!(
                    "the pin of {} is computed, so vend cannot move it",
                    repin.instance.id
                );
                let current = repin
                    .instance
                    .folder()
                    .filter(|_| pin.form == PinForm::MetadataComponent)
                    .or(repin.instance.version.as_ref().map(Version::to_string));
                let hint = format!(
                    "write today's value there, `{}: {}`, and run this again to get `{value}`",
                    keys[keys.len() - 1],
                    current.unwrap_or_default()
                );
                refusals.push(Diagnostic::error(message).at(site.location()).hint(hint));
            }
            _ => edits.set(&pin.home, repin.instance, keys, value),
        }
    }
    Error::unless_empty(refusals)?;
    edits.apply(files)
}

/// The sites whose instances are not all going to the same place.
fn shared_sites<'a>(stacks: &'a Stacks, moves: &[Repin<'_>]) -> HashSet<&'a Site> {
    let destinations: HashMap<_, _> = moves
        .iter()
        .map(|repin| (&repin.instance.id, &repin.version))
        .collect();
    let mut first_seen = HashMap::new();
    let mut shared = HashSet::new();
    for instance in &stacks.instances {
        let destination = destinations.get(&instance.id);
        for site in instance.pins.iter().filter_map(|pin| pin.site.as_ref()) {
            if *first_seen.entry(site).or_insert(destination) != destination {
                shared.insert(site);
            }
        }
    }
    shared
}

fn sets_itself(root: &Node, instance: &Instance, keys: &[&str]) -> bool {
    root.at(&["components", &instance.id.kind, &instance.id.name])
        .and_then(|own| own.at(keys))
        .is_some()
}

/// Whether an alias carries the scalar at `span` into a section that is no pin, such as `vars`.
fn feeds_other_values(root: &Node, span: &Range<usize>) -> bool {
    const SECTIONS: [&str; 7] = [
        "vars",
        "settings",
        "env",
        "backend",
        "providers",
        "overrides",
        "locals",
    ];
    let is_pin = |node: &Node| {
        node.as_str().is_some()
            && node
                .site()
                .is_some_and(|site| site.span.as_ref() == Some(span))
    };
    let instances = root
        .get("components")
        .into_iter()
        .flat_map(Node::children)
        .flat_map(Node::children);
    let holders = [Some(root), root.get("terraform")]
        .into_iter()
        .flatten()
        .chain(instances);
    holders
        .flat_map(|holder| SECTIONS.iter().filter_map(|section| holder.get(section)))
        .any(|section| section.any(&is_pin))
}
