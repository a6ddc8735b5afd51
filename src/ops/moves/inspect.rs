//! Whether a destination folder holds what it should, and what a move leaves behind.

use std::collections::{BTreeMap, BTreeSet};

use super::Mover;
use crate::history::Record;
use crate::manifest::lock::Lock;
use crate::model::text::list;
use crate::model::{Diagnostic, Files, RelPath, Result, Stage, Version};
use crate::ops::folders::{self, Fingerprint};
use crate::policy::{self};
use crate::stacks::edit::Repin;

impl Mover<'_> {
    /// Holds each destination folder against the lock, and against what earlier moves recorded of
    /// it.
    pub(super) fn inspect(
        &self,
        files: &dyn Files,
        lock: &Lock,
        repins: &[Repin<'_>],
        notices: &mut Vec<Diagnostic>,
    ) -> Result<BTreeMap<Version, Fingerprint>> {
        let component = self.component();
        let mut fingerprints = BTreeMap::new();
        for (dir, version) in repins
            .iter()
            .filter_map(|repin| Some((repin.dir.as_ref()?, &repin.version)))
            .collect::<BTreeSet<_>>()
        {
            let spec = policy::spec(component, Some(version));
            if let Some(drift) = lock
                .targets
                .get(dir)
                .map(|entry| entry.drift(files, dir))
                .transpose()?
                .filter(|drift| !drift.is_clean())
            {
                let force = if drift.changed.is_empty() {
                    ""
                } else {
                    " --force"
                };
                return Diagnostic::error(format!("{component} {version} differs from the lock"))
                    .at(dir)
                    .details(drift.lines())
                    .hints(drift.hint())
                    .hint(format!(
                        "restore it with `vend pull {spec}{force}`; a change belongs in a new \
                         version"
                    ))
                    .fail();
            }
            let now = folders::fingerprint(self.project, files, lock, dir)?;
            let earlier = self
                .records
                .of(component)
                .iter()
                .map(|stored| &stored.record)
                .filter(|record| record.to.as_ref() == Some(version) && record.digest.is_some())
                .max_by_key(|record| record.time);
            let taker = |record: &Record| {
                record
                    .stage
                    .as_ref()
                    .map(Stage::to_string)
                    .unwrap_or_default()
            };
            match earlier {
                Some(record)
                    if record
                        .vendored
                        .zip(now.vendored)
                        .is_some_and(|(then, now)| then != now) =>
                {
                    return Diagnostic::error(format!(
                        "{component} {version} no longer has the files that {} took",
                        taker(record)
                    ))
                    .at(dir)
                    .hint(
                        "restore the folder and its lock entry from git, or publish the change as \
                         a new version",
                    )
                    .fail();
                }
                Some(record) if record.digest != now.whole => {
                    notices.push(
                        Diagnostic::warning(format!(
                            "your own files in {component} {version} changed after {} took it",
                            taker(record)
                        ))
                        .at(dir)
                        .hint(format!("review them: `git log -p -- {dir}`")),
                    );
                }
                _ => {}
            }
            if now.vendored.is_none()
                && lock
                    .targets
                    .values()
                    .any(|entry| entry.component == component && entry.version.is_some())
            {
                notices.push(
                    Diagnostic::warning(format!(
                        "{component} {version} is not in the lock, so its files cannot be verified"
                    ))
                    .at(dir)
                    .hint(format!("`vend pull {spec}` locks it")),
                );
            }
            fingerprints.insert(version.clone(), now);
        }
        for (from, to) in repins
            .iter()
            .filter_map(|repin| repin.instance.dir().zip(repin.dir.as_ref()))
            .filter(|(from, _)| lock.targets.contains_key(from))
            .collect::<BTreeSet<_>>()
        {
            let own = folders::own_files(self.project, files, lock, from)?
                .into_iter()
                .map(|file| file.seen_from(from));
            let absent: Vec<RelPath> = own
                .filter(|name| !files.is_file(&to.join(name.as_str())))
                .collect();
            if !absent.is_empty() {
                notices.push(
                    Diagnostic::warning(format!("{to} lacks your own {} of {from}", list(absent)))
                        .hint("copy what is still needed before you apply"),
                );
            }
        }
        for (dir, entry) in repins
            .iter()
            .filter_map(|repin| lock.targets.get_key_value(repin.instance.dir()?))
            .filter(|(_, entry)| !entry.edited.is_empty())
        {
            notices.push(
                Diagnostic::warning(format!(
                    "local edits to {} stay behind in the old version",
                    list(&entry.edited)
                ))
                .at(dir)
                .hint(
                    "if they are still needed, put them in an `_override.tf` file in the new \
                     folder",
                ),
            );
        }
        Ok(fingerprints)
    }
}
