//! Every command gives the same answer to one question, whichever way the question is asked.

use crate::fixtures::{A, B, C};
use crate::support::Dir;
use crate::support::stand_in::StandIn;
use crate::support::trains::Team;

/// Every stage has taken B, and prod has rolled back from it.
fn held_in_prod() -> Dir {
    let project = Dir::three_stages();
    project
        .commit("Start")
        .take(&["dev", "staging", "prod"], &[B])
        .commit("Promote");
    project.vend("rollback vpc --stage prod").ok();
    project.commit("Roll back");
    project
}

#[test]
fn a_bot_may_not_take_a_held_version() {
    let project = held_in_prod();
    project.vend("promote vpc --to prod").says("held");
    assert_eq!(project.on("prod"), A);
    assert_eq!(
        project.pin("prod/a", B).errors("--base HEAD"),
        "held-version"
    );
    project.vend("history --sync").ok();
    assert_eq!(project.errors("--base HEAD"), "held-version");
}

#[test]
fn a_held_version_is_taken_by_naming_it_or_by_reverting_the_rollback() {
    let project = held_in_prod();
    assert_eq!(project.take(&["prod"], &[B]).errors("--base HEAD"), "");
    project.git("reset -q --hard");
    project.git("clean -qfd");
    project.git("revert --no-edit HEAD");
    assert_eq!(project.errors("--base HEAD^"), "");
}

#[test]
fn the_revert_of_a_rollback_by_hand_is_known_by_its_subject() {
    let project = Dir::three_stages();
    project.commit("Start").pin("dev/a", B).commit("Bump");
    project.pin("dev/a", A).commit("Back");
    project.git("revert --no-edit HEAD");
    assert_eq!(project.errors("--base HEAD^"), "");
    project.git("commit -q --amend -m Bump");
    assert_eq!(project.errors("--base HEAD^"), "held-version");
}

#[test]
fn check_repeats_the_warnings_of_promote() {
    let project = Dir::three_stages();
    project
        .commit("Start")
        .take(&["dev", "staging"], &[B])
        .commit("Promote");
    project.vend("rollback vpc --stage dev").ok();
    let warning = "dev has rolled back from vpc 1.10.0";
    project
        .commit("Roll back")
        .vend("promote vpc --to prod --dry-run")
        .ok()
        .says(warning);
    project
        .pin("prod/a", B)
        .vend("check --base HEAD")
        .ok()
        .says("risky-move")
        .says(warning);
}

#[test]
fn the_pin_of_a_disabled_instance_is_free_until_it_is_enabled() {
    let project = Dir::three_stages();
    let stack = |version: &str, enabled: bool| {
        format!(
            "components: {{terraform: {{vpc: {{metadata: {{component: vpc/{version}, enabled: \
             {enabled}}}}}}}}}\n"
        )
    };
    project
        .write("stacks/prod/off.yaml", stack(A, false))
        .commit("Start");
    project
        .vend("promote vpc@2.0.0 --to prod --stack prod/off --dry-run")
        .ok();
    assert_eq!(
        project
            .write("stacks/prod/off.yaml", stack(C, false))
            .errors("--base HEAD"),
        ""
    );
    project
        .commit("Bump")
        .write("stacks/prod/off.yaml", stack(C, true));
    assert_eq!(project.errors("--base HEAD"), "skipped-stage");
}

#[test]
fn disabling_an_instance_lets_it_skip_no_version() {
    let project = Dir::three_stages();
    for version in [B, C] {
        project
            .commit("Promote")
            .take(&["dev", "staging"], &[version]);
    }
    project
        .replace(
            "stacks/prod/a.yaml",
            "metadata:\n",
            "metadata:\n        enabled: false\n",
        )
        .commit("Disable");
    assert_eq!(
        project.pin("prod/a", C).errors("--base HEAD"),
        "skipped-version"
    );
    assert_eq!(project.pin("prod/a", B).errors("--base HEAD"), "");
}

#[test]
fn a_new_instance_takes_a_rejected_version_only_where_all_of_its_stage_runs_it() {
    let project = Dir::staged(&[("dev/a", A), ("prod/a", A), ("prod/b", A)]);
    project
        .commit("Start")
        .take(&["dev"], &[B])
        .vend("promote vpc --to prod --stack prod/a")
        .ok();
    project.vend("reject vpc@1.10.0 --reason Bad").ok();
    project.commit("Reject");
    assert_eq!(
        project.pin("prod/new", B).errors("--base HEAD"),
        "rejected-version"
    );
    assert_eq!(
        project
            .pin("prod/new", A)
            .pin("dev/new", B)
            .errors("--base HEAD"),
        ""
    );
}

#[test]
fn a_provider_that_is_not_listed_keeps_lockstep() {
    let project = Dir::project();
    for (stage, version) in [("dev", "3.0.0"), ("staging", "1.0.0")] {
        project.write(
            &format!("{stage}/main.tf"),
            "terraform {\n  backend \"local\" {}\n}\n",
        );
        project.write(
            &format!("{stage}/.terraform.lock.hcl"),
            format!("provider \"tf.test/acme/dummy\" {{\n  version = \"{version}\"\n}}\n"),
        );
    }
    project
        .commit("Start")
        .refuses("rollout --provider tf.test/acme/dummy@2.0.0", "dev skipped");
}

fn team(forge: &StandIn) -> Team<'_> {
    let team = Team::start(&Dir::project(), forge, &[("net", &["vpc"])]);
    team.release("vpc", "1.1.0");
    team
}

#[test]
fn a_rollout_and_a_train_begin_in_the_same_stage() {
    let forge = StandIn::start("github");
    let team = team(&forge);
    team.project.replace(
        "stacks/net/dev.yaml",
        "metadata:\n",
        "metadata:\n        enabled: false\n",
    );
    team.by_hand(&[]);
    for line in ["rollout vpc@1.1.0", "rollout --all"] {
        let preview = team
            .project
            .vend(&format!("{line} --format json"))
            .ok()
            .json();
        assert_eq!(preview["waves"][0]["stage"], "staging", "{line}");
    }
}

#[test]
fn one_move_has_one_pull_request_whichever_job_comes_first() {
    let jobs = ["rollout vpc@1.1.0 --open", "rollout --all --open"];
    for first in 0..jobs.len() {
        let forge = StandIn::start("github");
        let team = team(&forge);
        team.by_hand(&["pull vpc@1.1.0", "promote vpc@1.1.0 --to dev"]);
        team.apply(true);
        for _stage in ["staging", "prod"] {
            team.project.vend(jobs[first]);
            team.project.vend(jobs[1 - first]);
            team.project.vend("rollout --resume --open");
            let open = team.open();
            assert_eq!(open.len(), 1);
            team.merge(&open[0]);
            team.apply(true);
        }
        assert_eq!(team.versions("net/prod"), "1.1.0");
    }
}

#[test]
fn resume_updates_a_first_pull_request_and_closes_one_with_nothing_left_to_move() {
    for line in [
        "reject vpc@1.1.0 --reason Bad",
        "promote vpc@1.1.0 --to dev",
    ] {
        let forge = StandIn::start("github");
        let team = team(&forge);
        team.project.vend("rollout vpc@1.1.0 --open").ok();
        team.by_hand(&["pull vpc@1.1.0"]);
        team.project
            .vend("rollout --resume --open")
            .ok()
            .says("up to date");
        team.by_hand(&[line]);
        team.project
            .vend("rollout --resume --open")
            .ok()
            .says("nothing left to move");
        assert!(team.open().is_empty());
    }
}

/// A pull request is found by its branch. These names are the ones that the first release gave.
#[test]
fn the_branches_of_pull_requests_keep_their_released_names() {
    for (job, branch) in [
        (
            "rollout vpc@1.1.0 --open",
            "vend/rollout-vpc-1.1.0-dev-f8d94f35776ce70a",
        ),
        ("rollout --all --open", "vend/train-net-dev-1"),
    ] {
        let forge = StandIn::start("github");
        let team = team(&forge);
        team.project.vend(job).ok();
        team.project.vend(job).exits(3);
        let branches: Vec<String> = team.open().into_iter().map(|pull| pull.branch).collect();
        assert_eq!(branches, [branch]);
    }
}

#[test]
fn the_commits_of_rollouts_and_trains_are_signed_where_git_is_set_to_sign() {
    for job in ["rollout vpc@1.1.0 --open", "rollout --all --open"] {
        let forge = StandIn::start("github");
        let team = team(&forge);
        team.project.sign_commits().vend(job).ok();
        team.project.git("fetch -q origin");
        let commit = team
            .project
            .git(&format!("cat-file commit origin/{}", team.open()[0].branch));
        assert!(commit.contains("gpgsig"), "{commit}");
    }
}

#[test]
fn status_offers_the_rollback_that_rollback_can_make() {
    let (project, _upstream) = Dir::vendored();
    project.commit("Start").vend("pull vpc@1.10.0").ok();
    project
        .take(&["dev", "staging", "prod"], &[B])
        .commit("Promote");
    project
        .remove(&format!("components/terraform/vpc/{A}"))
        .commit("Delete the old folder");
    project.vend("status").ok().omits("cannot");
    project.vend("rollback vpc --stage prod").ok();
    assert_eq!(project.on("prod"), A);
}
