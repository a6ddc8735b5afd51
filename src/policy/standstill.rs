//! Why a move that nothing forbids has nothing to do.

use serde::Serialize;

use super::{InstanceHistory, Lockstep, MoveRequest};
use crate::model::{Stage, Version};

/// Where pipelines give different reasons, the later one in this list is told.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(tag = "reason", rename_all = "kebab-case")]
pub enum Standstill {
    UpToDate,
    /// A first stage has the newest version of the repository. Upstream was not asked.
    NewestAtHand,
    /// The request names only some of the stage's instances, so the others may not be.
    SelectionUpToDate,
    AlreadyOn {
        version: Version,
    },
    /// An earlier stage has yet to pass a newer version.
    Waiting {
        stage: Stage,
        version: Version,
    },
}

impl Lockstep<'_> {
    /// The reason for a request that moves no instance.
    pub(super) fn standstill(&self, request: MoveRequest<'_>) -> Standstill {
        if let Some(version) = request.version {
            return Standstill::AlreadyOn {
                version: version.clone(),
            };
        }
        let (selected, others): (Vec<_>, Vec<_>) = self
            .present(request.stage)
            .partition(|instance| (request.selects)(instance.id()));
        let pins = selected.into_iter().filter_map(InstanceHistory::pin);
        if let Some(oldest) = self.order.sorted(pins).first()
            && let Some((stage, version)) = self.awaited(request.stage, oldest)
        {
            return Standstill::Waiting {
                stage: stage.clone(),
                version: version.clone(),
            };
        }
        if !others.is_empty() {
            Standstill::SelectionUpToDate
        } else if self.previous(request.stage).is_none() {
            Standstill::NewestAtHand
        } else {
            Standstill::UpToDate
        }
    }

    /// The version above `pin` that has come nearest to `stage`, and the stage that it is stuck at.
    fn awaited(&self, stage: &Stage, pin: &Version) -> Option<(&Stage, &Version)> {
        let is_coming =
            |version: &&Version| self.order.is_newer(version, pin) && !self.is_rejected(version);
        let mut stuck_at = self.previous(stage)?;
        let mut earlier = Some(stuck_at);
        while let Some(stage) = earlier {
            if let Some(version) = self.kept(stage).into_iter().find(is_coming) {
                return Some((stuck_at, version));
            }
            stuck_at = stage;
            earlier = self.previous(stage);
        }
        Some((stuck_at, self.newest().filter(is_coming)?))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::policy::fixture::Story;

    #[test]
    fn prod_is_up_to_date_only_when_nothing_is_on_its_way() {
        let waiting = |stage: &str, version: &str| Standstill::Waiting {
            stage: Stage::new(stage),
            version: Version::new(version),
        };
        for (story, expected) in [
            (
                "dev/a: 1 2; staging/a: 1 2; prod/a: 1 2",
                Standstill::UpToDate,
            ),
            (
                "dev/a: 1 2 3; staging/a: 1; prod/a: 1",
                waiting("staging", "2"),
            ),
            (
                "dev/a: 1; staging/a: 1; prod/a: 1; vendored: 1 2",
                waiting("dev", "2"),
            ),
            (
                "dev/a: 1 2; staging/a: 1; prod/a: 1; rejected: 2",
                Standstill::UpToDate,
            ),
            (
                "dev/a: 1 2; staging/a: 1 2 1; prod/a: 1",
                waiting("staging", "2"),
            ),
        ] {
            let request = MoveRequest {
                stage: &Stage::new("prod"),
                version: None,
                selects: &|_| true,
                hotfix: false,
            };
            let decision = Story::new(story).lockstep().promote(request).unwrap();
            assert_eq!(decision.standstill, Some(expected), "{story}");
        }
    }
}
