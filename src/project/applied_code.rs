//! Tells whether a receipt is for the code that its version has now.
//!
//! Say that staging applied 1.4.0, and that someone then edited a file in that version's folder. Prod would get
//! code that staging never ran, so staging's receipt no longer counts.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::Project;
use crate::history::{Apply, Ledger, Timeline};
use crate::interface::is_terraform_file;
use crate::manifest::lock::Lock;
use crate::model::files::{IgnoreRule, IgnoreRules};
use crate::model::{Digest, Files, RelPath, Result, Version};
use crate::policy::code::WholeCode;
use crate::policy::{Order, own_files};
use crate::stacks::{Code, Instance, Stacks};

/// The files, lock and stacks of a project at one commit, or in the working tree.
#[derive(Clone, Copy)]
pub struct CodeAt<'a> {
    pub files: &'a dyn Files,
    pub lock: &'a Lock,
    pub stacks: &'a Stacks,
}

/// Ignore rules that hide the files which git ignores, and also every uncommitted file that
/// Terraform does not load by itself. A CI pipeline leaves plans and logs beside the code, and
/// those files must not change the code's digest.
struct WithoutLeftovers<'a>(&'a Project<'a>);

impl IgnoreRules for WithoutLeftovers<'_> {
    fn ignored_by(&self, paths: &[RelPath]) -> Result<BTreeMap<RelPath, IgnoreRule>> {
        let mut ignored = self.0.ignored_by(paths)?;
        let head = self.0.head_files()?;
        let is_leftover = |path: &&RelPath| {
            !is_terraform_file(path)
                && !path.name().contains(".auto.tfvars")
                && head.as_ref().is_some_and(|head| !head.is_file(path))
        };
        ignored.extend(
            paths
                .iter()
                .filter(is_leftover)
                .map(|path| (path.clone(), IgnoreRule::default())),
        );
        Ok(ignored)
    }
}

impl Project<'_> {
    /// Computes the digest that a receipt stores for the code that runs from a folder.
    pub fn code_digest(&self, files: &dyn Files, lock: &Lock, dir: &RelPath) -> Result<Digest> {
        WholeCode::read(files, lock, dir)?.digest(&WithoutLeftovers(self))
    }

    /// Marks each successful receipt whose digest differs from the code that its version has in
    /// `code`. A marked receipt does not count as an apply of that version.
    pub(super) fn mark_other_code(&self, ledger: &mut Ledger, code: CodeAt<'_>) -> Result<()> {
        let wanted = self.versions_to_come(ledger);
        let mut known: HashMap<(Option<RelPath>, Version, String), bool> = HashMap::new();
        for timeline in &mut ledger.timelines {
            let Some(instance) = code.stacks.get(&timeline.id) else {
                continue;
            };
            let mut applies = timeline.applies.to_vec();
            for Apply {
                receipt,
                is_of_other_code,
                ..
            } in applies
                .iter_mut()
                .filter(|apply| apply.receipt.is_success())
            {
                let Some(digest) = receipt
                    .digest
                    .as_ref()
                    .filter(|_| wanted.contains(&receipt.version))
                else {
                    continue;
                };
                let dir = instance
                    .family()
                    .map(|family| family.folder(&receipt.version));
                let key = (dir, receipt.version.clone(), digest.clone());
                if !known.contains_key(&key) {
                    let differs = match &key.0 {
                        Some(dir) => self.folder_differs(code, dir, digest)?,
                        None => revision_differs(code.lock, instance, &receipt.version, digest),
                    };
                    known.insert(key.clone(), differs);
                }
                *is_of_other_code = known[&key];
            }
            timeline.applies = applies.into();
        }
        Ok(())
    }

    /// Lists the versions that have a receipt, and that some instance past the first stage has yet
    /// to apply. Only the code of these versions needs to be read.
    fn versions_to_come(&self, ledger: &Ledger) -> BTreeSet<Version> {
        let applied = |timeline: &'_ Timeline| {
            Vec::from_iter(
                timeline
                    .applies
                    .iter()
                    .filter(|apply| apply.step.is_some() && apply.receipt.is_success())
                    .map(|apply| apply.receipt.version.clone()),
            )
        };
        // A shallow clone cannot place a receipt for a version that the stage has left, and `ready` goes by that receipt.
        let applies = ledger
            .timelines
            .iter()
            .flat_map(|timeline| timeline.applies.iter());
        let recorded: BTreeSet<Version> = applies
            .filter(|apply| apply.receipt.is_success())
            .map(|apply| apply.receipt.version.clone())
            .collect();
        if recorded.is_empty() {
            return recorded;
        }
        let order = Order::new(
            ledger,
            &self.pipeline,
            &Vec::from_iter(recorded.iter().cloned()),
        );
        let mut wanted = BTreeSet::new();
        for timeline in ledger
            .timelines
            .iter()
            .filter(|timeline| !self.pipeline.before(&timeline.stage).is_empty())
        {
            let Some(pin) = timeline.now().running() else {
                continue;
            };
            let own = applied(timeline);
            wanted.extend(
                recorded
                    .iter()
                    .filter(|version| !order.is_newer(pin, version) && !own.contains(version))
                    .cloned(),
            );
        }
        wanted
    }

    /// Whether a folder's code differs from a receipt's digest. Returns false if the two cannot be
    /// compared, such as when the folder is not vendored in this checkout.
    fn folder_differs(
        &self,
        CodeAt { files, lock, .. }: CodeAt<'_>,
        dir: &RelPath,
        digest: &str,
    ) -> Result<bool> {
        let Some(stored) = digest
            .parse::<Digest>()
            .ok()
            .filter(|_| lock.has_code(files, dir))
        else {
            return Ok(false);
        };
        // Other rules report code that cannot be read, and a rollback must work all the same.
        let differs = self
            .code_digest(files, lock, dir)
            .is_ok_and(|now| now != stored);
        Ok(differs && !own_files::has_stored_digest(self, files, lock, dir, stored)?)
    }
}

fn revision_differs(lock: &Lock, instance: &Instance, version: &Version, revision: &str) -> bool {
    let Code::Remote { address, .. } = &instance.code else {
        return false;
    };
    lock.remote(address, version)
        .is_some_and(|locked| !locked.starts_with(revision))
}
