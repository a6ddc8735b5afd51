//! `rollback --open`: makes a rollback on the remote's default branch, and opens its pull request.

use serde::Serialize;

use super::checkout::{BRANCH_PREFIX, Checkout};
use crate::forge::{PullRequestDraft, PullState};
use crate::model::text::{after, list};
use crate::model::{Digest, Result};
use crate::project::Project;
use crate::promotion::describe::{Description, branch_word};
use crate::promotion::{PreparedMove, describe};

#[derive(Serialize)]
pub struct Proposed {
    pub rollbacks: Vec<PreparedMove>,
    /// The address of the rollback's pull request, or `None` if nothing moves.
    pub pull_request: Option<String>,
}

/// `roll_back` makes the change in a clone, so the user's working tree plays no part.
pub fn open(
    control: &Project<'_>,
    reason: Option<&str>,
    roll_back: impl FnOnce(&Project<'_>) -> Result<Vec<PreparedMove>>,
) -> Result<Proposed> {
    let checkout = Checkout::own(control)?;
    checkout.forge.require_write_access()?;
    let mut rollbacks = checkout.edit(roll_back)?;
    rollbacks.retain(|moved| !moved.moves.is_empty());
    let Some(first) = rollbacks.first() else {
        return Ok(Proposed {
            rollbacks,
            pull_request: None,
        });
    };
    // The same rollback of the same commit finds its pull request again.
    let pins: Vec<_> = rollbacks.iter().flat_map(|moved| &moved.moves).collect();
    let identity = Digest::of(
        serde_json::json!([
            checkout.project_dir,
            pins,
            checkout.head()?.map(|head| head.to_string())
        ])
        .to_string(),
    )
    .short();
    let name = format!(
        "{BRANCH_PREFIX}{}-{identity}",
        branch_word(&format!("rollback-{}-{}", first.component, first.stage))
    );
    let targets = rollbacks
        .iter()
        .map(|moved| format!("{} to {}", moved.component, moved.moves[0].to));
    let draft = PullRequestDraft {
        base: checkout.base_branch()?,
        title: describe::title(&format!(
            "Roll back {} in {}{}",
            list(targets),
            first.stage,
            after(": ", reason)
        )),
        body: Description {
            moves: &rollbacks,
            ..Description::default()
        }
        .to_markdown(),
        branch: name,
        needs_edits: false,
    };
    let known = checkout
        .forge
        .find(&draft.branch)?
        .filter(|pull| pull.state == PullState::Open);
    let pull = match known {
        Some(pull) => pull,
        None => {
            checkout.publish(
                &checkout.branch(&draft.branch, &checkout.fetch_branches()?)?,
                &draft.title,
            )?;
            checkout.forge.open(&draft)?
        }
    };
    Ok(Proposed {
        rollbacks,
        pull_request: Some(pull.url),
    })
}
