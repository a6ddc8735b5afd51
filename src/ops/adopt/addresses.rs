//! Gives instances their first pins, and keeps their state addresses from following the folder.

use std::collections::{BTreeMap, HashMap, HashSet};

use serde::Serialize;

use crate::model::instance::Code;
use crate::model::state::{Certainty, State};
use crate::model::{ChangeSet, Error, Instance, InstanceId, Result};
use crate::ops::proof::Moment;
use crate::ops::survey::Survey;
use crate::ops::{Project, folders};
use crate::stacks;
use crate::stacks::atmos::anchor::{self, Need};
use crate::stacks::edit::{self, Edits, Repin};

/// A value in a shared file may be overridden, and one at home is inherited by heirs, so anchoring
/// takes a few rounds.
const MAX_ROUNDS: usize = 6;

pub fn pin_and_anchor(
    project: &Project<'_>,
    survey: &Survey<'_>,
    adopted: &[&Instance],
    repins: &[Repin<'_>],
) -> Result<ChangeSet> {
    let (files, homes) = (survey.files, survey.stacks.homes());
    let original = stacks::addressing(project.inputs(files), &homes)?;
    let today: HashMap<_, _> = original
        .iter()
        .filter_map(|addressing| {
            Some((
                (&addressing.home, &addressing.id),
                &addressing.addresses.as_ref()?.0,
            ))
        })
        .collect();

    let moving = original
        .iter()
        .filter(|of| repins.iter().any(|repin| repin.instance.id == of.id));
    moving
        .flat_map(anchor::Addressing::inputs_that_follow)
        .for_each(|warning| project.observer.notice(warning));

    let (unpinned, pinned): (Vec<Repin<'_>>, Vec<Repin<'_>>) = repins
        .iter()
        .cloned()
        .partition(|repin| repin.instance.pins.iter().all(|pin| pin.site.is_none()));
    let mut pins = edit::repin(files, &survey.stacks, &pinned)?;
    let first_pins: HashMap<&InstanceId, String> = unpinned
        .iter()
        .filter_map(|repin| match (&repin.instance.code, &repin.dir) {
            (Code::Folder { base, .. }, Some(dir)) => {
                Some((&repin.instance.id, dir.seen_from(base).to_string()))
            }
            _ => None,
        })
        .collect();
    let needs = original
        .iter()
        .filter_map(|of| {
            Some(Need::new(
                of,
                &["metadata", "component"],
                first_pins.get(&of.id)?.clone(),
            ))
        })
        .collect();
    let mut edits = Edits::default();
    anchor::place_shared(files, &original, needs, &mut edits);
    pins.extend(edits.apply(&pins.over(files))?);

    let adopted: HashSet<&InstanceId> = adopted.iter().map(|instance| &instance.id).collect();
    let anchored = |sharing: bool| -> Result<Option<ChangeSet>> {
        let mut changes = pins.clone();
        for round in 0..MAX_ROUNDS {
            let edited = changes.over(files);
            let current = stacks::addressing(project.inputs(&edited), &homes)?;
            if current.len() != original.len() {
                return Ok(None);
            }
            let affected = current
                .iter()
                .filter_map(|of| Some((of, *today.get(&(&of.home, &of.id))?)));
            let affected = affected.filter(|(of, wanted)| {
                adopted.contains(&of.id)
                    || of
                        .addresses
                        .as_ref()
                        .is_some_and(|(now, _)| now.state != wanted.state)
            });
            let needs: Vec<Need<'_>> = Error::collect(
                affected.map(|(of, wanted)| of.needs(wanted, project.inputs(files))),
            )?
            .into_iter()
            .flatten()
            .collect();
            let mut edits = Edits::default();
            if sharing && round == 0 {
                anchor::place_shared(&edited, &current, needs, &mut edits)
            } else {
                anchor::place_at_home(&needs, &mut edits)
            }
            if edits.is_empty() {
                break;
            }
            changes.extend(edits.apply(&edited)?);
        }
        Ok(Some(changes))
    };
    // A rule in a shared file can break a stack that renders the file early; literal values at home
    // cannot.
    match anchored(true) {
        Ok(Some(changes)) => Ok(changes),
        _ => Ok(anchored(false)?.unwrap_or(pins)),
    }
}

/// Why an instance is not safe to promote.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case", tag = "risk")]
pub enum Risk {
    Unversioned,
    AddressFollowsFolder { now: String, after: String },
    LocalState { file: String },
}

impl Risk {
    pub fn summary(&self) -> &'static str {
        match self {
            Self::Unversioned => "has no version folders",
            Self::AddressFollowsFolder { .. } => "its state address follows the folder",
            Self::LocalState { .. } => "its state is a file in the folder",
        }
    }
}

/// What the next move of each instance would run into.
pub fn risks<'s>(
    project: &Project<'_>,
    survey: &'s Survey<'_>,
) -> Result<BTreeMap<&'s InstanceId, Vec<Risk>>> {
    let addressing = stacks::addressing(project.inputs(survey.files), &survey.stacks.homes())?;
    let by_id: HashMap<_, _> = addressing
        .iter()
        .filter_map(|of| Some((&of.id, of.addresses.as_ref()?)))
        .collect();
    let mut moment = Moment::new(survey.files, &survey.stacks);
    let mut state_files = HashMap::new();
    let mut risks: BTreeMap<&InstanceId, Vec<Risk>> = BTreeMap::new();
    for instance in &survey.stacks.instances {
        let Some(dir) = instance.dir() else { continue };
        let mut found: Vec<Risk> = instance
            .version
            .is_none()
            .then_some(Risk::Unversioned)
            .into_iter()
            .collect();
        if let Some((now, next)) = by_id.get(&instance.id) {
            let mut effective = |state: &State, workspace: &str| -> Result<State> {
                let is_local = matches!(state, State::InFolder { .. });
                Ok(if is_local {
                    moment.module(dir)?.declared_state(workspace)
                } else {
                    None
                }
                .unwrap_or_else(|| state.clone()))
            };
            match (
                effective(&now.state, now.workspace())?,
                effective(&next.state, next.workspace())?,
            ) {
                (State::InFolder { .. }, _) => {
                    if !state_files.contains_key(dir) {
                        state_files.insert(dir, folders::state_files(survey.files, dir)?);
                    }
                    found.extend(state_files[dir].first().map(|file| Risk::LocalState {
                        file: file.to_string(),
                    }));
                }
                (now, after)
                    if now != after
                        || matches!(
                            now,
                            State::Elsewhere {
                                certainty: Certainty::FollowsFolder,
                                ..
                            }
                        ) =>
                {
                    found.push(Risk::AddressFollowsFolder {
                        now: now.to_string(),
                        after: after
                            .to_string()
                            .replace("another-folder", "NEW-FOLDER")
                            .replace("another/folder", "NEW-FOLDER"),
                    });
                }
                _ => {}
            }
        }
        if !found.is_empty() {
            risks.insert(&instance.id, found);
        }
    }
    Ok(risks)
}
