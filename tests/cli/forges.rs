//! Rollouts against stand-ins for GitHub and GitLab.

use crate::support::rollout::{Host, play, set_up, tip};
use crate::support::stand_in::{JobRun, Outcome, StandIn};
use crate::support::{Dir, Reply};

const STEP: &str = "rollout vpc@1.1.0 --open";

#[test]
fn a_rollout_runs_to_its_end_on_each() {
    for forge in ["github", "gitlab"].map(StandIn::start) {
        play(&Dir::project(), &forge);
        let description = forge.with_state("live", |forge_state| forge_state.pulls[1].body.clone());
        for part in [
            "| vpc | 1.0.0 | 1.1.0 | minor (no plan was made) | dev/rest |",
            "vpc 1.1.0 in dev, for 0 minutes: dev/canary",
            "minor: input",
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
    set_up(&project, &forge, "live");
    forge.with_state("live", |forge_state| forge_state.is_down = true);
    project.vend(STEP).exits(1).says("the branch is kept");
    forge.with_state("live", |forge_state| forge_state.is_down = false);
    let origin = project.beside("live.git");
    let branch = origin.git("for-each-ref --format=%(refname) refs/heads/vend");
    let pushed = origin.git(&format!("rev-parse {branch}"));
    let foreign = origin.git("commit-tree -p main -m Mine main^{tree}");
    origin.git(&format!("update-ref {branch} {foreign}"));
    project
        .vend(STEP)
        .exits(1)
        .says("commits that vend did not make");
    origin.git(&format!("update-ref {branch} {pushed} {foreign}"));
    project.vend(STEP).ok().says("Opened");
    assert_eq!(origin.git(&format!("rev-parse {branch}")), pushed);
}

#[test]
fn neither_a_new_stack_nor_a_newer_pin_gets_a_wave_past_its_guards() {
    let forge = StandIn::start("gitlab");
    let project = Dir::project().with("TOKEN", forge.token());
    let repository = set_up(&project, &forge, "live");
    project.vend(STEP).ok();
    repository.set_open(1, false);
    project
        .write(
            "stacks/dev/new/canary.yaml",
            project.read("stacks/dev/canary.yaml"),
        )
        .replace("vend.yaml", "'*/", "'**/");
    project.commit("Add a stack").git("push -q origin main");
    project
        .vend(STEP)
        .exits(3)
        .says("--stack dev/canary --stack dev/new/canary");

    project
        .remove("stacks/dev/new")
        .write("components/terraform/vpc/1.2.0/main.tf", "");
    project
        .replace("stacks/dev/canary.yaml", "1.0.0", "1.2.0")
        .commit("Go past")
        .git("push -q origin main");
    project.vend(STEP).exits(3).says("`apply/dev/canary`");
}

#[test]
fn a_rollout_is_given_up_when_a_rejected_range_holds_its_version() {
    let forge = StandIn::start("github");
    let project = Dir::project().with("TOKEN", forge.token());
    let repository = set_up(&project, &forge, "live");
    project.vend(STEP).ok();
    repository.squash(1);
    project.git("pull -q origin main");
    project
        .write("components/terraform/vpc/1.2.0/main.tf", "")
        .vend("reject vpc@1.1.0..1.2.0 --reason bad")
        .ok();
    project.commit("Reject").git("push -q origin main");
    project
        .vend("rollout --resume --open")
        .ok()
        .says("No rollout");
}

/// A rollout whose first wave is merged, and has had these runs, oldest first.
fn after_runs(forge: &StandIn, runs: &[(&str, Outcome)]) -> Dir {
    let project = Dir::project().with("TOKEN", forge.token());
    let repository = set_up(&project, forge, "live");
    project.vend(STEP).ok();
    repository.squash(1);
    let commit = tip(&project);
    forge.with_state("live", |forge_state| {
        forge_state.runs.extend(
            runs.iter()
                .map(|(name, outcome)| JobRun::new(&commit, name, *outcome)),
        );
    });
    project
}

#[test]
fn of_several_runs_the_newest_that_ran_counts() {
    use Outcome::{Cancelled, Failed, NeverRan, Passed, Running};
    for (outcomes, code) in [
        ([Cancelled, Passed, NeverRan], 0),
        ([Passed, Failed, NeverRan], 1),
        ([Failed, Passed, Running], 3),
    ] {
        for forge in ["github", "gitlab"].map(StandIn::start) {
            after_runs(&forge, &outcomes.map(|outcome| ("apply", outcome)))
                .vend(STEP)
                .exits(code);
        }
    }
}

#[test]
fn the_usual_names_of_an_apply_are_known_and_others_are_listed() {
    for name in [
        "apply (dev)",
        "deploy / apply (push)",
        "atmos/apply/dev/canary/vpc",
        "atmos/deploy/dev/canary/vpc",
        "atlantis/apply: dev/canary/default",
    ] {
        let forge = StandIn::start("gitlab");
        after_runs(&forge, &[(name, Outcome::Failed)])
            .vend(STEP)
            .exits(1)
            .says("failed");
    }
    let forge = StandIn::start("github");
    after_runs(
        &forge,
        &[("lint", Outcome::Passed), ("apply (prod)", Outcome::Passed)],
    )
    .vend(STEP)
    .exits(3)
    .says("lint")
    .says("apply (prod)");
}

#[test]
fn a_token_that_may_not_read_check_runs_goes_by_the_jobs() {
    let forge = StandIn::start("github");
    let project = after_runs(&forge, &[("apply", Outcome::Passed)]);
    forge.with_state("live", |forge_state| forge_state.hides_check_runs = true);
    project.vend(STEP).ok().says("Opened");
}

#[test]
fn a_rate_limit_with_no_header_waits_and_does_not_blame_the_token() {
    let forge = StandIn::start("github");
    let project = after_runs(&forge, &[]);
    forge.filter_replies(|_| {
        Reply::new(
            403,
            r#"{"message": "You have exceeded a secondary rate limit."}"#,
        )
    });
    project
        .vend(STEP)
        .exits(3)
        .says("is limiting the rate")
        .omits("may not");
}

#[test]
fn a_renamed_repository_gets_its_pull_request() {
    let forge = StandIn::start("github");
    let project = Dir::project().with("TOKEN", forge.token());
    set_up(&project, &forge, "live");
    forge.with_state("live", |forge_state| {
        forge_state.renamed_to = Some("moved".to_owned());
    });
    project.vend(STEP).ok().says("moved/pulls/1");
}

#[test]
fn one_workflow_s_success_does_not_hide_another_s_failure() {
    let failed = ("network / apply (push)", Outcome::Failed);
    let forge = StandIn::start("gitlab");
    after_runs(&forge, &[failed, ("dns / apply (push)", Outcome::Passed)])
        .vend(STEP)
        .exits(1)
        .says("failed");
}

#[test]
fn a_stack_whose_own_job_never_ran_is_not_applied() {
    for forge in ["github", "gitlab"].map(StandIn::start) {
        let skipped = ("apply/dev/canary", Outcome::NeverRan);
        after_runs(&forge, &[skipped, ("apply", Outcome::Passed)])
            .vend(STEP)
            .exits(3)
            .omits("Opened");
    }
}

#[test]
fn a_run_that_was_cancelled_is_a_failure_only_if_it_had_started() {
    for (outcome, code) in [(Outcome::Cancelled, 1), (Outcome::CancelledInQueue, 3)] {
        for forge in ["github", "gitlab"].map(StandIn::start) {
            after_runs(&forge, &[("apply", outcome)])
                .vend(STEP)
                .exits(code);
        }
    }
}

#[test]
fn a_later_commit_is_evidence_as_far_as_its_status_names_the_stack() {
    use Outcome::{CancelledInQueue, Failed, NeverRan, Passed, Running};
    let (any, own) = ("apply", "apply (dev/canary)");
    for (runs, code) in [
        ([("lint", Passed), (any, Passed), (any, Failed)], 0),
        ([(any, CancelledInQueue), (any, NeverRan), (any, Passed)], 0),
        ([(any, Failed), (any, Passed), (any, Passed)], 1),
        ([(any, Running), (any, Passed), (any, Passed)], 3),
        ([(own, NeverRan), (any, Passed), (any, Passed)], 3),
        ([(any, Running), (any, Failed), (any, Passed)], 1),
        ([(any, Failed), (own, Passed), (own, Running)], 0),
        ([(own, Passed), (own, Failed), (any, Passed)], 1),
    ] {
        let forge = StandIn::start("github");
        let project = after_runs(&forge, &runs[..1]);
        project.git("merge -q origin/main");
        for (name, outcome) in &runs[1..] {
            project.commit("Unrelated").git("push -q origin main");
            let commit = tip(&project);
            forge.with_state("live", |state| {
                state.runs.push(JobRun::new(&commit, name, *outcome));
            });
        }
        project.vend(STEP).exits(code);
    }
}

#[test]
fn a_later_run_without_the_stacks_name_never_clears_a_recorded_failure() {
    let forge = StandIn::start("github");
    let project = after_runs(&forge, &[]);
    project.git("merge -q origin/main");
    project
        .vend("applied --stack dev/canary --failed --push")
        .ok();
    project
        .with("GIT_COMMITTER_DATE", "2099-01-01T00:00:00Z")
        .commit("Unrelated")
        .git("push -q origin main");
    let commit = tip(&project);
    forge.with_state("live", |state| {
        state
            .runs
            .push(JobRun::new(&commit, "apply", Outcome::Passed));
    });
    project
        .vend(STEP)
        .exits(1)
        .says("`vend applied vpc --stack dev/canary --push`");
}

#[test]
fn an_apply_in_a_child_pipeline_is_seen() {
    let forge = StandIn::start("gitlab");
    let project = after_runs(&forge, &[("apply", Outcome::Failed)]);
    forge.with_state("live", |state| state.runs[0].is_in_child_pipeline = true);
    project.vend(STEP).exits(1).says("failed");
}

#[test]
fn a_branch_in_the_merge_queue_is_waited_for() {
    let forge = StandIn::start("github");
    let project = Dir::project().with("TOKEN", forge.token());
    set_up(&project, &forge, "live");
    project.vend(STEP).ok();
    project.commit("Unrelated").git("push -q origin main");
    let hook = "#!/bin/sh\necho 'GH006: A pull request for this branch has been added to a merge \
                queue.' >&2\nexit 1\n";
    project
        .beside("live.git")
        .write("hooks/pre-receive", hook)
        .run("chmod", "+x hooks/pre-receive")
        .ok();
    project.vend(STEP).exits(3).says("is in the merge queue");
}

#[test]
fn an_unrelated_commit_leaves_a_pull_requests_diff_as_it_is() {
    let forge = StandIn::start("github");
    let project = Dir::project().with("TOKEN", forge.token());
    let repository = set_up(&project, &forge, "live");
    project
        .vend("rollout vpc@1.9.0")
        .exits(1)
        .says("has no version 1.9.0");
    project.vend(STEP).ok();
    let diff = || {
        project
            .beside("live.git")
            .git(&format!("diff main...{}", repository.pulls()[0].branch))
    };
    let before = diff();
    project
        .write("README.md", "")
        .commit("Unrelated")
        .git("push -q origin main");
    project.vend(STEP).ok().says("up to date");
    assert_eq!(diff(), before);
}

#[test]
fn a_red_job_is_no_failed_apply_where_the_job_records_its_own_results() {
    let forge = StandIn::start("github");
    let project = after_runs(&forge, &[("apply", Outcome::Failed)]);
    project
        .with("CI_JOB_URL", "https://ci.invalid/1")
        .vend("applied vpc --push")
        .ok();
    project.vend(STEP).exits(3);
}

#[test]
fn a_pull_request_from_before_the_pin_is_no_evidence() {
    let forge = StandIn::start("github");
    let project = after_runs(&forge, &[]);
    let stale = project.commit("From before").git("rev-parse HEAD");
    project.git("merge -q --no-edit origin/main");
    project.git("push -q origin main");
    let merge = tip(&project);
    forge.with_state("live", |state| {
        state.heads.insert(merge, stale.clone());
        state
            .runs
            .push(JobRun::new(&stale, "apply/dev/canary", Outcome::Passed));
    });
    project.vend(STEP).exits(3);
}
