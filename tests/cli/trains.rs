//! `rollout --all` and `rollback --all`, against stand-ins for GitHub and GitLab.

use serde_json::json;

use crate::support::Dir;
use crate::support::rollout::PullState;
use crate::support::stand_in::StandIn;
use crate::support::trains::Team;

/// One pipeline with `db` and `vpc`, which both have a release 1.1.0.
fn team(forge: &StandIn) -> Team<'_> {
    let team = Team::start(&Dir::project(), forge, &[("net", &["db", "vpc"])]);
    team.release("db", "1.1.0");
    team.release("vpc", "1.1.0");
    team
}

fn set(team: &Team<'_>, setting: &str) {
    team.project
        .replace("vend.yaml", "token_env", &format!("{setting}, token_env"));
    team.by_hand(&[]);
}

#[test]
fn the_preview_covers_every_stage_and_changes_nothing() {
    let forge = StandIn::start("github");
    let team = team(&forge);
    team.release_breaking("vpc", "2.0.0");
    // A release that changes no file is not worth a move.
    team.upstream("db").git("tag 1.2.0");
    let preview = team
        .project
        .reads("rollout --all --format json")
        .ok()
        .json();
    let waves = preview["waves"].as_array().unwrap();
    assert_eq!(waves.len(), 3);
    for (wave, stage) in waves.iter().zip(["dev", "staging", "prod"]) {
        assert_eq!(wave["stage"], stage);
        assert_eq!(
            wave["components"],
            json!([
                {"component": "db", "from": "1.0.0", "to": "1.1.0"},
                {"component": "vpc", "from": "1.0.0", "to": "1.1.0"},
            ])
        );
    }
    assert_eq!(preview["off"][0]["version"], "2.0.0");
    assert!(team.repository.pulls().is_empty());
}

#[test]
fn later_stages_take_the_same_sets_in_the_same_order() {
    for forge in ["github", "gitlab"].map(StandIn::start) {
        let team = team(&forge);
        team.land("net/dev");
        team.release("vpc", "1.2.0");
        team.land("net/dev");
        team.release("db", "1.2.0");
        team.land_all();
        assert_eq!(team.versions("net/prod"), "1.2.0 1.2.0");
        assert_eq!(team.combinations("net/prod"), team.combinations("net/dev"));
        assert_eq!(team.repository.pulls().len(), 9);
    }
}

#[test]
fn an_open_pull_request_follows_its_base_until_someone_commits_to_it() {
    let forge = StandIn::start("gitlab");
    let team = team(&forge);
    team.run().ok().says("Opened");
    team.run().exits(3).says("the merge of");
    team.project.write("README.md", "Ours\n");
    team.by_hand(&[]);
    team.run().ok().says("up to date");
    let branch = team.pull_for("net/dev").unwrap().branch;
    team.project.git("fetch -q origin");
    assert_eq!(
        team.project.git(&format!("rev-parse origin/{branch}^")),
        team.project.git("rev-parse main")
    );

    team.project.git(&format!("switch -q {branch}"));
    team.project.write("NOTES.md", "Mine\n").git("add .");
    team.project.git("commit -q --amend --no-edit");
    team.project.git(&format!("push -qf origin {branch}"));
    let theirs = team.project.git("rev-parse HEAD");
    team.project.git("switch -q main");
    team.project.write("README.md", "Ours again\n");
    team.by_hand(&[]);
    team.run().exits(3).says("someone has committed to it");
    assert!(
        team.project
            .git(&format!("ls-remote origin {branch}"))
            .starts_with(&theirs)
    );
    assert_eq!(team.repository.pulls().len(), 1);
}

#[test]
fn a_closed_pull_request_pauses_its_train_until_a_member_is_given_up() {
    let forge = StandIn::start("github");
    let team = team(&forge);
    team.run().ok();
    team.repository.set_open(1, false);
    team.run().exits(3).says("closed unmerged");
    set(&team, "exclude: [db]");
    team.land("net/dev");
    assert_eq!(team.versions("net/dev"), "1.0.0 1.1.0");
}

#[test]
fn a_pull_request_with_nothing_left_to_move_is_closed() {
    let forge = StandIn::start("gitlab");
    let team = team(&forge);
    team.land("net/dev");
    team.run().ok().says("Opened");
    team.by_hand(&["rollback --all --stage dev --reason slow"]);
    assert_eq!(team.versions("net/dev"), "1.0.0 1.0.0");
    team.run().ok().says("Closed");
    assert_eq!(team.repository.pulls()[1].state, PullState::Closed);
    team.run().ok().omits("Opened");
}

#[test]
fn a_held_member_drops_out_and_the_rest_go_on() {
    let forge = StandIn::start("github");
    let team = team(&forge);
    team.land("net/dev");
    team.land("net/staging");
    team.by_hand(&["rollback db --stage staging --reason slow"]);
    let pull = team.land("net/prod");
    assert!(
        pull.body.contains("staging rolled back from it"),
        "{}",
        pull.body
    );
    assert_eq!(team.versions("net/prod"), "1.0.0 1.1.0");
}

#[test]
fn named_trains_take_turns_in_a_stage() {
    let forge = StandIn::start("github");
    let team = team(&forge);
    set(&team, "trains: [{name: data, components: ['d*']}]");
    team.land_all();
    assert_eq!(team.repository.pulls().len(), 6);
    assert_eq!(team.combinations("net/prod"), team.combinations("net/dev"));
    assert_eq!(team.versions("net/prod"), "1.1.0 1.1.0");
}

#[test]
fn canaries_lead_and_gates_and_soaks_hold() {
    let forge = StandIn::start("github");
    let team = team(&forge);
    let project = &team.project;
    project.write(
        "stacks/net/dev/canary.yaml",
        project.read("stacks/net/dev.yaml"),
    );
    let stages = "stages: [{name: dev, soak: 1d, gates: ['test -e go']}, staging, prod]\n";
    project.write("vend.yaml", project.read("vend.yaml") + stages);
    set(&team, "canaries: ['**/canary']");
    team.run().exits(1).says("gate");
    assert!(team.open().is_empty());

    project.write("go", "");
    team.by_hand(&[]);
    assert!(team.land("net/dev").title.ends_with("(canary)"));
    assert_eq!(team.versions("net/dev/canary"), "1.1.0 1.1.0");
    assert_eq!(team.versions("net/dev"), "1.0.0 1.0.0");
    team.land("net/dev");
    assert_eq!(team.versions("net/dev"), "1.1.0 1.1.0");
    team.run().exits(3).says("soak");
    assert!(team.open().is_empty());
}

#[test]
fn a_release_boards_once_it_is_old_enough() {
    let forge = StandIn::start("github");
    let team = team(&forge);
    set(&team, "min_age: 7d");
    let long_ago = team
        .upstream("vpc")
        .with("GIT_COMMITTER_DATE", "2020-01-01T00:00:00Z");
    long_ago.git("commit -q --amend --no-edit");
    long_ago.git("tag -f 1.1.0");
    team.release("vpc", "1.2.0");
    let pull = team.land("net/dev");
    assert_eq!(team.versions("net/dev"), "1.0.0 1.1.0");
    assert!(pull.body.contains("younger than"), "{}", pull.body);
}

#[test]
fn an_upstream_that_cannot_be_asked_fails_the_run_and_holds_up_no_other() {
    let forge = StandIn::start("github");
    let team = team(&forge);
    team.upstream("db").remove(".git");
    team.run()
        .exits(1)
        .says("could not be listed")
        .says("Opened");
}

#[test]
fn the_description_tells_what_ran_where_and_keeps_upstream_s_text_as_text() {
    let forge = StandIn::start("github");
    let team = team(&forge);
    let notes = format!(
        "# Changelog\n\n## 1.2.0\n\nThanks @octocat, 感谢@octocat, GH-1 closes #1 <img src=x> \
         ```\n{}\n### Migration\n\nRename it.\n",
        "A long line of notes.\n".repeat(5000)
    );
    team.upstream("vpc").write("CHANGELOG.md", notes);
    team.release("vpc", "1.2.0");
    team.land("net/dev");
    let body = team.land("net/staging").body;
    assert!(!body.contains("@octocat") && !body.contains("#1") && !body.contains("GH-1"));
    let place = |text| body.find(text).expect(text);
    assert!(place("Rename it.") < place("A long line"));
    assert!(place("net/dev") > place("Where it has been applied"));
}

#[test]
fn a_release_is_held_against_what_each_stage_runs() {
    let forge = StandIn::start("github");
    let team = team(&forge);
    team.release_breaking("vpc", "2.0.0");
    team.by_hand(&["pull vpc@2.0.0", "promote vpc@2.0.0 --to dev"]);
    team.by_hand(&["reject vpc@2.0.0 --reason bad"]);
    team.release("vpc", "2.0.1");
    team.land_all();
    assert_eq!(team.versions("net/prod"), "1.1.0 1.0.0");
    team.run().ok().says("vpc 2.0.1 in net: it is breaking");
}

#[test]
fn an_upstream_that_is_down_leaves_the_open_pull_request_alone() {
    let forge = StandIn::start("github");
    let team = team(&forge);
    team.run().ok().says("Opened");
    let body = team.pull_for("net/dev").unwrap().body;
    for component in ["db", "vpc"] {
        team.upstream(component).remove(".git");
        team.project.write("README.md", component);
        team.by_hand(&[]);
        team.run().exits(1).says("stays as it is");
        assert_eq!(team.pull_for("net/dev").unwrap().body, body);
    }
}

#[test]
fn a_plan_that_cannot_be_made_fails_the_run() {
    let forge = StandIn::start("github");
    let team = team(&forge);
    let settings = "terraform: not-installed\nstages: [{name: dev, plan: true}, staging, prod]\n";
    let project = &team.project;
    project.write("vend.yaml", project.read("vend.yaml") + settings);
    team.by_hand(&[]);
    team.run().exits(1).says("not-installed");
    assert!(team.open().is_empty());
}

#[test]
fn a_nested_module_that_cannot_be_read_keeps_its_release_off() {
    let forge = StandIn::start("github");
    let team = team(&forge);
    let release = |inner: &str, version: &str| {
        let source = format!(
            "git::file://{}/gone?ref={inner}",
            team.project.path.display()
        );
        team.upstream("vpc")
            .write(
                "inner.tf",
                format!("module \"inner\" {{\n  source = \"{source}\"\n}}\n"),
            )
            .release(version);
    };
    release("1.0.0", "1.2.0");
    team.land_all();
    release("1.1.0", "1.3.0");
    team.run()
        .exits(1)
        .says("cannot read the nested module.inner");
    assert!(team.open().is_empty());
}

#[test]
fn a_release_boards_though_it_has_the_files_of_an_excluded_one() {
    let forge = StandIn::start("github");
    let team = team(&forge);
    team.upstream("db").git("tag 1.1.1");
    let excluding = "component: db\n      constraints: {excluded_versions: [1.1.0]}\n";
    team.project
        .replace("vendor.yaml", "component: db\n", excluding);
    team.by_hand(&[]);
    team.land("net/dev");
    assert_eq!(team.versions("net/dev"), "1.1.1 1.1.0");
}

#[test]
fn rolling_back_all_undoes_the_last_set_of_what_is_named() {
    let forge = StandIn::start("github");
    let pipelines: [(&str, &[&str]); 2] = [("net", &["vpc"]), ("data", &["vpc"])];
    let team = Team::start(&Dir::project(), &forge, &pipelines);
    team.release("vpc", "1.1.0");
    team.land("net/dev");
    team.land("data/dev");
    let undo = "rollback --all --stage dev --reason slow";
    let project = &team.project;
    project
        .reads(&format!("{undo} --dry-run"))
        .ok()
        .says("data/dev")
        .omits("stacks/net");
    team.by_hand(&[&format!("{undo} --stack net/dev")]);
    assert_eq!(team.versions("net/dev"), "1.0.0");
    assert_eq!(team.versions("data/dev"), "1.1.0");
}

#[test]
fn a_new_validation_is_not_safe_for_those_who_rely_on_the_default() {
    let forge = StandIn::start("github");
    let team = team(&forge);
    team.land_all();
    let validated = "default = 1\n  validation {\n    condition = var.v1_1_0 > 9\n  }";
    team.upstream("db")
        .replace("1.1.0.tf", "default = 1", validated)
        .release("1.2.0");
    team.run().ok().says("it is breaking").omits("Opened");
}

#[test]
fn a_release_behind_a_held_one_is_named() {
    let forge = StandIn::start("github");
    let team = team(&forge);
    team.land("net/dev");
    team.land("net/staging");
    team.by_hand(&["rollback --all --stage staging --reason slow"]);
    team.release("vpc", "1.2.0");
    team.land("net/dev");
    team.run()
        .says("vpc 1.2.0 in net: staging must take 1.1.0 first");
}

#[test]
fn a_var_that_a_wave_would_ignore_is_in_its_description() {
    let forge = StandIn::start("github");
    let team = team(&forge);
    team.release_breaking("vpc", "2.0.0");
    team.by_hand(&["pull vpc@2.0.0", "promote vpc@2.0.0 --to dev"]);
    team.apply(true);
    team.run();
    let body = team.pull_for("net/staging").unwrap().body;
    assert!(
        body.contains("## Check before you apply\n\n- vpc in net/staging sets the input"),
        "{body}"
    );
}

#[test]
fn a_pull_request_that_no_longer_has_what_is_due_is_pointed_out() {
    let forge = StandIn::start("github");
    let team = team(&forge);
    team.run().ok();
    team.run().exits(3).omits("other moves");
    team.release("vpc", "1.2.0");
    team.run().exits(3).says("has other moves");
}

#[test]
fn a_root_s_later_apply_counts_for_the_members_that_stay() {
    let forge = StandIn::start("github");
    let team = team(&forge);
    let project = &team.project;
    project.remove("stacks");
    project.replace("vend.yaml", "stacks/{pipeline}", "roots/{pipeline}");
    let call = |name: &str| {
        format!(
            "module \"{name}\" {{\n  source = \"../../../components/terraform/{name}/1.0.0\"\n  \
             name = 1\n}}\n"
        )
    };
    for stage in ["dev", "staging"] {
        project.write(
            &format!("roots/net/{stage}/main.tf"),
            call("db") + &call("vpc"),
        );
    }
    team.by_hand(&[]);
    team.run().ok();
    team.repository.squash(1);
    project.git("pull -q origin main");
    team.apply(false);
    team.run()
        .exits(1)
        .says("vend applied vpc --stack roots/net/dev --push");
    team.by_hand(&[
        "rollback vpc --stage dev --reason fails",
        "reject vpc@1.1.0 --reason fails",
    ]);
    team.apply(true);
    team.run().ok();
    assert!(
        team.pull_for("net/staging")
            .unwrap()
            .title
            .contains("db 1.1.0")
    );
}
