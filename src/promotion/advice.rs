//! Advice must work, so each promotion is rehearsed before it is advised.

use rayon::prelude::*;

use super::{Direction, Mover, Terms};
use crate::model::{Cause, Error, Result};
use crate::policy::standing::{Advice, AdvisedPromotion, Standing};
use crate::project::{Component, Snapshot};

/// A rehearsal resolves all stacks again. Past this many instances in all, the edits are left out
/// of it.
const MAX_INSTANCES_RESOLVED: usize = 20_000;

/// Where each component stands. A promotion that would be refused gives way to its remedy, or to
/// the reason.
pub fn standings(snapshot: &Snapshot<'_>, components: &[Component<'_>]) -> Vec<Standing> {
    let mut standings: Vec<Standing> = components.par_iter().map(Component::standing).collect();
    let promotions = standings
        .iter()
        .flat_map(|standing| &standing.next)
        .filter(|advice| advice.promotion.is_some())
        .count();
    let with_edits = promotions * snapshot.stacks.instances.len() <= MAX_INSTANCES_RESOLVED;
    for (standing, component) in standings.iter_mut().zip(components) {
        for advice in std::mem::take(&mut standing.next) {
            match &advice.promotion {
                Some(promotion) => match rehearse(snapshot, component, promotion, with_edits) {
                    Ok(()) => standing.next.push(advice),
                    Err(error) => instead(standing, snapshot, promotion, &error),
                },
                None => standing.next.push(advice),
            }
        }
    }
    standings
}

fn rehearse(
    snapshot: &Snapshot<'_>,
    component: &Component<'_>,
    promotion: &AdvisedPromotion,
    with_edits: bool,
) -> Result<()> {
    snapshot.require_every_instance(component.id())?;
    Error::unless_empty(snapshot.damage.iter().cloned())?;
    let version = promotion.is_named.then_some(&promotion.takes);
    let mover = Mover {
        snapshot,
        component,
        lockstep: &component.lockstep(version),
        stage: &promotion.stage,
        direction: Direction::Promote,
        terms: &Terms::default(),
    };
    let decision = mover.decide(version)?;
    if with_edits {
        mover.rehearse(&decision)?;
    }
    Ok(())
}

fn instead(
    standing: &mut Standing,
    snapshot: &Snapshot<'_>,
    promotion: &AdvisedPromotion,
    error: &Error,
) {
    let AdvisedPromotion { stage, takes, .. } = promotion;
    let component = &standing.component;
    let can_be_pulled = snapshot.is_declared(component)
        || snapshot
            .lock
            .targets
            .values()
            .any(|locked| locked.component == *component);
    let remedy = if error.has_cause(Cause::NotVendored) && can_be_pulled {
        Some(format!("vend pull {}", component.argument_at(takes)))
    } else if error.has_cause(Cause::AddressFollowsFolder) {
        Some(format!("vend adopt {}", component.argument()))
    } else {
        None
    };
    if let Some(command) = remedy
        && standing.next.iter().all(|advice| advice.command != command)
    {
        standing.next.push(Advice {
            command,
            why: format!("so that {stage} can take {takes}"),
            promotion: None,
        });
    }
    if let Some(cell) = standing.stages.iter_mut().find(|cell| cell.stage == *stage) {
        cell.waiting = Some(format!("{takes} cannot be promoted: {}", error.message()));
    }
}
