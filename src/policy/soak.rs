//! How long a version must have been in a stage before the next takes it.

use jiff::Timestamp;

use crate::model::{Pipeline, Stage};

/// When the soak ends for a version that reached `stage` at `since`. Without a soak that is at
/// once.
pub fn ends(pipeline: &Pipeline, stage: &Stage, since: Timestamp) -> Timestamp {
    let soak = pipeline.soak(stage).unwrap_or_default();
    since.checked_add(soak).unwrap_or(Timestamp::MAX)
}
