//! `consumers`: who calls a module, across checkouts, and who would get a release without being
//! asked.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use rayon::prelude::*;
use serde::Serialize;

use crate::model::requirement::{Constrained, Requirement};
use crate::model::text::{list, unknown};
use crate::model::{Diagnostic, Observer, Result, Version};
use crate::stacks::terraform::{self, Call, Folder, Selector, is_named, short_name};
use crate::sys::fs::AtPath;
use crate::workspace::Disk;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Adopts {
    /// A branch, no version, or a shared folder.
    Everyone,
    /// A range that admits the version.
    OnUpgrade,
    Unknown,
    Nobody,
}

#[derive(Serialize)]
pub struct Caller {
    pub name: String,
    pub file: String,
    pub line: u32,
}

#[derive(Serialize)]
pub struct Group {
    pub pin: String,
    pub adopts: Option<Adopts>,
    pub callers: Vec<Caller>,
}

#[derive(Serialize)]
pub struct Consumers {
    pub module: String,
    pub version: Option<Version>,
    pub groups: Vec<Group>,
}

fn address(call: &Call) -> String {
    match &call.selector {
        Selector::Local(dir) => crate::model::family::by_name(dir)
            .map_or_else(|| dir.clone(), |(family, _)| family.stem())
            .to_string(),
        _ => call.address.clone(),
    }
}

/// `dirs` are each a folder to search, and how to show it.
pub fn run(
    name: &str,
    dirs: &[(PathBuf, PathBuf)],
    version: Option<Version>,
    observer: &dyn Observer,
) -> Result<Consumers> {
    let mut calls: Vec<(String, &PathBuf, Call)> = Vec::new();
    for (dir, shown) in dirs {
        std::fs::read_dir(dir).at("search", dir)?;
        let disk = Disk::new(dir);
        for folder in terraform::folders(&disk, &[])?
            .par_iter()
            .map(|folder| Folder::read(&disk, folder))
            .collect::<Vec<_>>()
        {
            match folder {
                Ok(folder) => calls.extend(
                    folder
                        .calls
                        .into_iter()
                        .map(|call| (address(&call), shown, call)),
                ),
                Err(error) => error.diagnostics.into_iter().for_each(|problem| {
                    observer.notice(problem.detail(format!("in {}", shown.display())))
                }),
            }
        }
    }
    let matching: BTreeSet<&String> = calls
        .iter()
        .map(|(address, ..)| address)
        .filter(|address| is_named(address, name))
        .collect();
    let module = match (matching.first(), matching.len()) {
        (Some(only), 1) => (*only).clone(),
        (Some(_), _) => {
            return Diagnostic::error(format!("`{name}` could mean several modules"))
                .hint(format!("choose from: {}", list(matching)))
                .fail();
        }
        (None, _) => {
            return unknown(
                "module",
                name,
                calls.iter().map(|(address, ..)| short_name(address)),
            )
            .fail();
        }
    };
    let mut groups: BTreeMap<_, Vec<Caller>> = BTreeMap::new();
    for (_, shown, call) in calls.iter().filter(|(address, ..)| *address == module) {
        let admits = |range: &str| {
            Requirement::parse(range, Constrained::Module)
                .zip(version.as_ref().and_then(Version::number))
                .is_some_and(|(range, number)| range.admits(&number))
        };
        let (adopts, pin) = match &call.selector {
            Selector::Exact(version) => (Adopts::Nobody, version.to_string()),
            Selector::Range(range) => (
                if admits(range) {
                    Adopts::OnUpgrade
                } else {
                    Adopts::Nobody
                },
                range.clone(),
            ),
            Selector::Branch(branch) => (Adopts::Everyone, format!("branch {branch}")),
            Selector::Missing(_) => (Adopts::Everyone, "no version".to_owned()),
            Selector::Local(dir) => crate::model::family::by_name(dir).map_or(
                (Adopts::Everyone, "local path".to_owned()),
                |(_, version)| (Adopts::Nobody, version.to_string()),
            ),
            Selector::Computed(written) => (Adopts::Unknown, written.clone()),
            Selector::Address => (Adopts::Unknown, "address".to_owned()),
        };
        let file = call.site.file.under(shown).display().to_string();
        groups.entry((adopts, pin)).or_default().push(Caller {
            name: call.name.clone(),
            file,
            line: call.site.line,
        });
    }
    let groups = groups
        .into_iter()
        .map(|((adopts, pin), callers)| Group {
            pin,
            adopts: version.as_ref().map(|_| adopts),
            callers,
        })
        .collect();
    Ok(Consumers {
        module,
        version,
        groups,
    })
}
