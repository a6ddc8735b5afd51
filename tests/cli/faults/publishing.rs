//! A rollout writes in a clone of its own. Whichever write fails there, the next run opens the same
//! wave, once.

use super::trial::{Trial, tree};
use crate::support::rollout::{Host, set_up};
use crate::support::stand_in::StandIn;
use crate::support::{Dir, is_full_sweep};

const LINE: &str = "rollout vpc@1.1.0 --open";

#[test]
fn a_rollout_meets_faults_from_clone_to_push() {
    let forge = StandIn::start("github");
    let project = Dir::project();
    let project = project
        .with("TOKEN", forge.token())
        .with("TMPDIR", project.beside("tmp").path.display());
    set_up(&project, &forge, "live");
    let trial = Trial::new(&project, "tmp", LINE);
    let origin = project.beside("live.git");
    let branch = forge.with_state("live", |forge_state| forge_state.pulls[0].branch.clone());
    let changes = || origin.git(&format!("diff --numstat main {branch}"));
    let wave = changes();
    // git alone takes hundreds of steps. A stride that three does not divide meets each kind of
    // fault.
    let stride = match std::env::var_os("VEND_TEST_EVERY_ROLLOUT_FAULT") {
        Some(_) => 1,
        None if is_full_sweep() => 41,
        None => 164,
    };
    for fault in trial.faults().into_iter().step_by(stride) {
        forge.with_state("live", |forge_state| forge_state.pulls.clear());
        origin.git(&format!("branch -D {branch}"));
        let context = format!("{fault:?}:\n{}", trial.reset().meet(fault).stderr);
        assert!(matches!(project.vend(LINE).code, Some(0 | 3)), "{context}");
        assert_eq!(
            (
                changes(),
                forge.with_state("live", |forge_state| forge_state.pulls.len())
            ),
            (wave.clone(), 1),
            "{context}"
        );
        assert_eq!(tree(&project), trial.before, "{context}");
    }
}
