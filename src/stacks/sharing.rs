//! Finds the literals that pin several stages or components at once.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use super::{Instance, Obstacle, ObstacleKind};
use crate::model::text::list;
use crate::model::{Diagnostic, Site, Suggestion, VersionArg};

/// Marks each instance whose pin cannot be edited without also moving other stages or components.
pub fn mark(instances: &mut [Instance]) {
    // A pin that can be overridden is not tied to the others.
    let mut by_site: HashMap<(&Site, Option<&str>), Vec<usize>> = HashMap::new();
    for (index, instance) in instances
        .iter()
        .enumerate()
        .filter(|(_, instance)| instance.version.is_some())
    {
        let Some(pin) = instance.pins.first() else {
            continue;
        };
        let Some(site @ Site { span: Some(_), .. }) = &pin.site else {
            continue;
        };
        if pin.form.overrides_for_whole_stack() {
            by_site
                .entry((site, Some(&instance.id.stack)))
                .or_default()
                .push(index);
        } else if !pin.form.can_override(pin) {
            by_site.entry((site, None)).or_default().push(index);
        }
    }
    let mut marks = Vec::new();
    for ((site, _), group) in by_site.into_iter().filter(|(_, group)| group.len() > 1) {
        let sharers: Vec<&Instance> = group.iter().map(|index| &instances[*index]).collect();
        let Some(diagnostic) = problem(&sharers) else {
            continue;
        };
        let obstacle = Arc::new(Obstacle {
            kind: ObstacleKind::Shared,
            written: None,
            diagnostic: diagnostic.at(site.location()),
        });
        // Declaring a pin in the settings says that these instances are meant to move together.
        marks.extend(
            group
                .into_iter()
                .filter(|index| !instances[*index].is_declared_pin())
                .map(|index| (index, obstacle.clone())),
        );
    }
    for (index, obstacle) in marks {
        instances[index].sharing = Some(obstacle);
    }
}

fn problem(sharers: &[&Instance]) -> Option<Diagnostic> {
    let stages: BTreeSet<_> = sharers
        .iter()
        .filter_map(|instance| instance.stage.as_ref())
        .collect();
    let components: BTreeSet<_> = sharers
        .iter()
        .filter_map(|instance| instance.component.as_ref())
        .collect();
    let component = components.first()?;
    if stages.len() > 1 {
        let is_one_root = sharers.iter().all(|instance| {
            instance.stack_path() == sharers[0].stack_path() && instance.module_address().is_some()
        });
        let hint = if is_one_root {
            format!(
                "run `{}`, which gives each stage a value of its own",
                Suggestion::Adopt(component, VersionArg::Omitted)
            )
        } else if sharers[0].is_on_track() {
            "give each stage a track of its own".to_owned()
        } else {
            "give each stage a value of its own in place of this one".to_owned()
        };
        return Some(
            Diagnostic::error(format!(
                "one literal pins {} in {}, so an edit moves them all at once",
                list(&components),
                list(stages)
            ))
            .hint(hint),
        );
    }
    let hint = match sharers.iter().find(|instance| instance.is_declared_pin()) {
        Some(declared) => format!(
            "promote {}, which moves these instances too",
            declared.id.name
        ),
        None => "give each a version of its own, or declare this one under `pins` in vend.yaml to \
                 move them together"
            .to_owned(),
    };
    (components.len() > 1).then(|| {
        Diagnostic::error(format!(
            "one literal pins several components: {}",
            list(&components)
        ))
        .hint(hint)
    })
}

impl Instance {
    /// Whether moving this declared pin also moves `other`, because both use the same literal in
    /// the same stage.
    pub fn takes_along(&self, other: &Self) -> bool {
        self.is_declared_pin()
            && self.stage == other.stage
            && self.site().is_some()
            && self.site() == other.site()
    }
}
