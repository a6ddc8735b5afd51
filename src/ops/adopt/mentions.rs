//! Finds the files that still mention an adopted folder's old path, such as CODEOWNERS and
//! workflows. vend lists these files for the user, and edits none of them.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;

use super::Converted;
use crate::history::store::HISTORY_DIR;
use crate::interface::is_terraform_file;
use crate::manifest::lock::LOCK_FILE;
use crate::model::generated::is_generated;
use crate::model::{Diagnostic, Files, Location, RelPath, Result};
use crate::policy::rules::baseline::BASELINE_FILE;
use crate::project::Snapshot;

const MAX_BYTES: u64 = 4 << 20;
const ATMOS_LOCK: &str = "vendor.lock.yaml";
/// Where a forge looks for owners and jobs, from the top of the repository.
const FORGE_PLACES: [&str; 7] = [
    "CODEOWNERS",
    "docs/CODEOWNERS",
    ".github",
    ".gitlab",
    ".gitlab-ci.yml",
    ".gitea",
    ".forgejo",
];

/// One warning for each adopted folder whose old path is still mentioned somewhere after the
/// adoption.
pub fn of_old_folders(after: &Snapshot<'_>, adopted: &[Converted]) -> Result<Vec<Diagnostic>> {
    if adopted.is_empty() {
        return Ok(Vec::new());
    }
    let mut places = vec![Vec::new(); adopted.len()];
    for file in candidates(after)? {
        let Ok(Some(text)) = after.files.text(&file) else {
            continue;
        };
        let is_policy = file.name().ends_with(".rego");
        for (converted, found) in adopted.iter().zip(&mut places) {
            if !text.contains(converted.from.name()) {
                continue;
            }
            let quoted = format!("\"{}\"", converted.component);
            let names_it = |line: &str| {
                // vend's own line in `.gitattributes` names the folder of versions, and is right as it is.
                (has_path(line, converted) && !line.contains("gitlab-generated"))
                    || (is_policy && line.contains("component") && line.contains(&quoted))
            };
            found.extend(
                text.lines()
                    .position(names_it)
                    .map(|index| Location::line(&file, index as u32 + 1)),
            );
        }
    }
    Ok(adopted
        .iter()
        .zip(places)
        .filter(|(_, places)| !places.is_empty())
        .map(|(converted, places)| warning(converted, &places))
        .collect())
}

fn candidates(after: &Snapshot<'_>) -> Result<BTreeSet<RelPath>> {
    let files = after.files;
    let is_own = |dir: &RelPath| {
        !is_generated(dir.name())
            && !["node_modules", ".workdir"].contains(&dir.name())
            && dir.as_str() != HISTORY_DIR
            && !after.lock.targets.contains_key(dir)
    };
    let mut found = BTreeSet::from_iter(files.walk(&RelPath::root(), &is_own)?);
    found.remove(&RelPath::new(BASELINE_FILE));
    if let Some(top) = &after.project.env.git_top {
        for place in FORGE_PLACES.map(|place| top.join(place)) {
            if files.is_dir(&place) {
                found.extend(files.walk(&place, &|_| true)?);
            } else {
                found.insert(place);
            }
        }
    }
    let manifests: BTreeSet<RelPath> = after
        .packages()
        .filter_map(|declared| Some(declared.package.location()?.file))
        .collect();
    found.retain(|file| {
        let is_vends = file.as_str() == LOCK_FILE || manifests.contains(file);
        !is_vends
            && !is_terraform_file(file)
            && !is_generated(file.name())
            && !file.name().ends_with(".md")
            && files.size(file).is_none_or(|bytes| bytes <= MAX_BYTES)
    });
    Ok(found)
}

/// Whether a line has the old folder's path, other than as the start of a longer name or of the new
/// path.
fn has_path(line: &str, converted: &Converted) -> bool {
    let old = converted.from.as_str();
    line.match_indices(old).any(|(at, _)| {
        let goes_on =
            line[at + old.len()..].starts_with(|c: char| c.is_alphanumeric() || "-_*".contains(c));
        !goes_on && !line[at..].starts_with(converted.folder.as_str())
    })
}

fn warning(converted: &Converted, places: &[Location]) -> Diagnostic {
    let Converted { from, folder, .. } = converted;
    let warning = Diagnostic::warning(format!(
        "these files name {from}, but stacks now run from {folder}"
    ))
    .details(places.iter().map(Location::to_string))
    .hint("edit each file, so that it also covers the version folders");
    if places.iter().any(|place| place.file.name() == ATMOS_LOCK) {
        return warning.hint(format!(
            "`atmos vendor verify` fails until {ATMOS_LOCK} is removed or written again; you can \
             use `vend verify` instead"
        ));
    }
    warning
}

/// Matches a quoted path that starts with `../`. It also matches in comments, which at worst makes
/// `adopt` choose the more careful layout.
static CLIMBING_PATH: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r#""(?:\$\{path\.(?:module|root|cwd)\}/|\./)?(\.\./[^"$]*)"#).ok());

/// A path in a Terraform file that climbs out of its folder.
pub struct Reference {
    pub file: RelPath,
    pub written: String,
    pub to: RelPath,
}

/// Every path that starts with `../` in the Terraform files below `dirs`.
pub fn find(files: &dyn Files, dirs: impl IntoIterator<Item = RelPath>) -> Result<Vec<Reference>> {
    let mut references = Vec::new();
    for dir in dirs {
        for file in files
            .walk(&dir, &|below| !is_generated(below.name()))?
            .into_iter()
            .filter(is_terraform_file)
        {
            let Ok(Some(text)) = files.text(&file) else {
                continue;
            };
            let paths = CLIMBING_PATH
                .iter()
                .flat_map(|pattern| pattern.captures_iter(&text))
                .map(|found| found[1].to_owned());
            references.extend(paths.map(|written| Reference {
                to: file.parent().join(&written),
                file: file.clone(),
                written,
            }));
        }
    }
    Ok(references)
}
