//! Moves that would take an instance off its patches.

use super::patches::{describe, drop_command, has_dropped_patch, lost};
use super::{Decision, InstanceHistory, Lockstep};
use crate::model::{Diagnostic, Severity, Version};

impl<'a> Lockstep<'a> {
    /// Says so if going from one version to another loses a patch.
    pub(super) fn patch_loss(&self, from: &Version, to: &Version) -> Option<Diagnostic> {
        let provenance = &self.ledger.provenance;
        let component = self.component();
        let patch = *lost(provenance, from, to).first()?;
        let plain = provenance.plain(to);
        let twin = provenance.twins_of(plain).into_iter().rfind(|twin| {
            lost(provenance, from, twin).is_empty() && !has_dropped_patch(provenance, twin)
        });
        let way_on = match twin {
            Some(twin) => format!("take {twin} through the stages instead, which has it"),
            None => format!(
                "`vend pull {}` makes a twin that has it, or says how to",
                component.argument_at(plain)
            ),
        };
        Some(
            Diagnostic::error(format!(
                "{component} {to} lacks {}, which {from} has",
                describe(provenance, patch)
            ))
            .hint(way_on)
            .hint(format!(
                "if it is no longer needed: `{}`",
                drop_command(provenance, component, patch)
            )),
        )
    }

    /// The versions that the stage before has passed, and that an instance does not owe only
    /// because they lack its patches. Oldest first.
    pub(super) fn passed_without_patches(
        &self,
        instance: &InstanceHistory<'a>,
    ) -> Vec<&'a Version> {
        let Some(previous) = self.previous(instance.stage()) else {
            return Vec::new();
        };
        let mut versions = self.kept(previous);
        versions.retain(|version| {
            self.is_below(instance, version)
                && !self.keeps_patches(instance, version)
                && self.offered(instance, version).is_ok()
        });
        versions
    }

    /// A rollback may lose a patch, but not in silence.
    pub fn patches_left_behind(&self, decision: &Decision) -> Vec<Diagnostic> {
        let mut warnings = Vec::new();
        for planned in &decision.moves {
            if let Some(loss) = planned
                .from
                .as_ref()
                .and_then(|from| self.patch_loss(from, &planned.to))
            {
                let hints = vec!["make sure that what it mended may come back".to_owned()];
                warnings.push(Diagnostic {
                    hints,
                    ..loss.with_severity(Severity::Warning)
                });
            }
        }
        warnings.dedup();
        warnings
    }
}
