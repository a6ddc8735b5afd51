//! Rollouts against stand-ins for GitHub and GitLab.

use crate::support::Dir;
use crate::support::rollout::{Host, play, set_up};
use crate::support::stand_in::StandIn;

#[test]
fn a_rollout_runs_to_its_end_on_each() {
    for forge in ["github", "gitlab"].map(StandIn::start) {
        play(&Dir::project(), &forge);
        let description = forge.with_state("live", |forge_state| forge_state.pulls[1].2.clone());
        for part in [
            "vpc in dev/rest",
            "has run\n\n- dev/canary",
            "major: input",
            "to prod: prod/a",
        ] {
            assert!(description.contains(part), "{description}");
        }
    }
}

#[test]
fn a_branch_left_by_a_failed_run_is_opened_and_never_overwritten() {
    let forge = StandIn::start("github");
    let project = Dir::project().with("TOKEN", forge.token());
    let line = "rollout vpc 1.1.0 --mode apply";
    set_up(&project, &forge, "live");
    forge.with_state("live", |forge_state| forge_state.is_down = true);
    project.vend(line).exits(1).says("the branch is kept");
    forge.with_state("live", |forge_state| forge_state.is_down = false);
    let origin = project.beside("live.git");
    let branch = origin.git("for-each-ref --format=%(refname) refs/heads/vend");
    let pushed = origin.git(&format!("rev-parse {branch}"));
    let foreign = origin.git("commit-tree -p main -m Mine main^{tree}");
    origin.git(&format!("update-ref {branch} {foreign}"));
    project.vend(line).exits(1).says("other changes");
    origin.git(&format!("update-ref {branch} {pushed} {foreign}"));
    project.vend(line).ok().says("Opened");
    assert_eq!(origin.git(&format!("rev-parse {branch}")), pushed);
}

#[test]
fn neither_a_new_stack_nor_a_newer_pin_gets_a_wave_past_its_guards() {
    let forge = StandIn::start("gitlab");
    let project = Dir::project().with("TOKEN", forge.token());
    let line = "rollout vpc 1.1.0 --mode apply";
    let repository = set_up(&project, &forge, "live");
    project.vend(line).ok();
    repository.set_open(1, false);
    project
        .write(
            "stacks/dev/new/canary.yaml",
            project.read("stacks/dev/canary.yaml"),
        )
        .replace("vend.yaml", "'*/", "'**/");
    project.commit("Add a stack").git("push -q origin main");
    project
        .vend(line)
        .exits(1)
        .says("--stack dev/canary --stack dev/new/canary");

    project
        .remove("stacks/dev/new")
        .write("components/terraform/vpc/1.2.0/main.tf", "");
    project
        .replace("stacks/dev/canary.yaml", "1.0.0", "1.2.0")
        .commit("Go past")
        .git("push -q origin main");
    project.vend(line).exits(3).says("`apply/dev/canary`");
}

#[test]
fn a_rollout_is_given_up_when_a_rejected_range_holds_its_version() {
    let forge = StandIn::start("github");
    let project = Dir::project().with("TOKEN", forge.token());
    let repository = set_up(&project, &forge, "live");
    project.vend("rollout vpc 1.1.0 --mode apply").ok();
    repository.squash(1);
    project.git("pull -q origin main");
    project
        .write("components/terraform/vpc/1.2.0/main.tf", "")
        .vend("reject vpc@1.1.0..1.2.0 --reason bad")
        .ok();
    project.commit("Reject").git("push -q origin main");
    project
        .vend("rollout --resume --mode apply")
        .ok()
        .says("No rollout");
}
