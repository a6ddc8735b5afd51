//! Checks the commands that `vend status` suggests. A suggested command must work, so each move is
//! rehearsed first.

use rayon::prelude::*;

use super::{MoveOptions, Mover};
use crate::model::{Cause, Error, Result, Stage, Suggestion, VersionArg};
use crate::policy::Direction;
use crate::policy::standing::{Advice, AdvisedMove, AdvisedPromotion, Standing};
use crate::project::{Component, Selector, Snapshot};

/// A rehearsal resolves all stacks again, which is slow. Once this many instances have been
/// resolved in total, further rehearsals skip the edits and check only the rules.
const MAX_INSTANCES_RESOLVED: usize = 20_000;

/// Computes the status of each component. If a suggested move would be refused, the suggestion is
/// replaced by the command that resolves the refusal, or by the reason for it.
pub fn standings(snapshot: &Snapshot<'_>, components: &[Component<'_>]) -> Vec<Standing> {
    let components: Vec<Component<'_>> =
        components.iter().flat_map(Component::by_pipeline).collect();
    let mut standings: Vec<Standing> = components.par_iter().map(Component::standing).collect();
    let moves = standings
        .iter()
        .flat_map(|standing| &standing.next)
        .filter(|advice| advice.moves.is_some())
        .count();
    let with_edits = moves * snapshot.stacks.instances.len() <= MAX_INSTANCES_RESOLVED;
    for (standing, component) in standings.iter_mut().zip(&components) {
        for advice in std::mem::take(&mut standing.next) {
            let Some(advised) = &advice.moves else {
                standing.next.push(advice);
                continue;
            };
            match (rehearse(snapshot, component, advised, with_edits), advised) {
                (Ok(()), _) => standing.next.push(advice),
                (Err(error), AdvisedMove::Promotion(promotion)) => {
                    instead(standing, snapshot, promotion, &error);
                }
                (Err(error), AdvisedMove::Rollback { stage }) => wait(
                    standing,
                    stage,
                    format!(
                        "{}, and cannot be rolled back: {}",
                        advice.why,
                        error.message()
                    ),
                ),
            }
        }
    }
    standings
}

fn rehearse(
    snapshot: &Snapshot<'_>,
    component: &Component<'_>,
    advised: &AdvisedMove,
    with_edits: bool,
) -> Result<()> {
    snapshot.require_every_instance(component.id())?;
    Error::unless_empty(snapshot.damage.iter().cloned())?;
    let (stage, direction) = match advised {
        AdvisedMove::Promotion(promotion) => (&promotion.stage, Direction::Promote),
        AdvisedMove::Rollback { stage } => (stage, Direction::Rollback),
    };
    let mover = Mover {
        snapshot,
        stage,
        direction,
        options: &MoveOptions::default(),
    };
    let decision = mover.decide(&mover.select(component, None, &Selector::default())?)?;
    if with_edits {
        mover.rehearse(component, decision)?;
    }
    Ok(())
}

fn instead(
    standing: &mut Standing,
    snapshot: &Snapshot<'_>,
    promotion: &AdvisedPromotion,
    error: &Error,
) {
    let AdvisedPromotion { stage, takes } = promotion;
    let component = &standing.component;
    let can_be_pulled = snapshot.is_declared(component)
        || snapshot
            .lock
            .targets
            .values()
            .any(|locked| locked.component == *component);
    let remedy = if error.has_cause(Cause::NotVendored) && can_be_pulled {
        Some(Suggestion::Pull(component, takes.into()).to_string())
    } else if error.has_cause(Cause::AddressFollowsFolder) {
        Some(Suggestion::Adopt(component, VersionArg::Omitted).to_string())
    } else {
        None
    };
    if let Some(command) = remedy
        && standing.next.iter().all(|advice| advice.command != command)
    {
        standing.next.push(Advice {
            command,
            why: format!("so that {stage} can take {takes}"),
            moves: None,
        });
    }
    wait(
        standing,
        stage,
        format!("{takes} cannot be promoted: {}", error.message()),
    );
}

fn wait(standing: &mut Standing, stage: &Stage, reason: String) {
    if let Some(cell) = standing.stages.iter_mut().find(|cell| cell.stage == *stage) {
        cell.waiting = Some(reason);
    }
}
