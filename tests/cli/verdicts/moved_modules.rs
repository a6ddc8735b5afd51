//! A module that moves to a new address, one stage at a time.

use super::{MODULE, STAGES, TAGS, roots};
use crate::support::Dir;
use crate::support::registry::Registry;

/// A second repository with the same tags. Its files differ from `changed_from` on.
fn second_source(project: &Dir, changed_from: usize) -> String {
    let other = project.repository("other");
    for (index, tag) in TAGS.iter().enumerate() {
        let mark = if index < changed_from {
            ""
        } else {
            "# forked\n"
        };
        other
            .write("vpc/main.tf", format!("# {tag}\n{mark}"))
            .release(tag);
    }
    format!("git::file://{}//vpc", other.path.display())
}

#[test]
fn each_stage_may_follow_to_the_new_address_and_stays_in_lockstep() {
    let (project, _) = roots();
    let moved = second_source(&project, TAGS.len());
    project.through("v1.1.0", &STAGES[..2]);
    assert_eq!(
        project
            .edit_root("prod", MODULE, &moved)
            .errors("--base HEAD"),
        "left-lockstep"
    );
    project.git("checkout .");
    for stage in &STAGES[..2] {
        project.edit_root(stage, MODULE, &moved).judged().ok();
    }
    assert_eq!(
        project
            .edit_root("prod", "v1.0.0", "v1.3.0")
            .errors("--base HEAD"),
        "skipped-stage"
    );
    project.git("checkout .");

    project
        .through("v1.2.0", &STAGES[..2])
        .edit_root("prod", MODULE, &moved)
        .judged()
        .ok();
    project.vend("promote vpc --to prod").ok();
    assert_eq!(project.on("prod"), "v1.1.0");
    project.judged().ok().omits("unconfirmed-record");
}

#[test]
fn a_version_that_dev_ran_from_a_fork_is_not_the_originals() {
    let (project, _) = roots();
    project
        .edit_root("dev", MODULE, &second_source(&project, 1))
        .judged()
        .ok();
    project
        .through("v1.1.0", &["dev"])
        .refuses("promote vpc --to staging", "where its files differ");
    assert_eq!(
        project
            .edit_root("staging", "v1.0.0", "v1.1.0")
            .errors("--base HEAD"),
        "version-changed"
    );
    assert_eq!(
        project
            .edit_root("staging", "v1.1.0", "v1.3.0")
            .errors("--base HEAD --offline"),
        "skipped-stage"
    );
}

#[test]
fn a_version_is_compared_at_the_address_where_it_ran() {
    let (project, upstream) = roots();
    let fork = second_source(&project, 1);
    for stage in &STAGES[..2] {
        project.edit_root(stage, MODULE, &fork).judged().ok();
        project.through("v1.1.0", &[stage]);
    }
    for stage in &STAGES[..2] {
        project
            .edit_root(
                stage,
                &format!("{fork}?ref=v1.1.0"),
                &format!("{MODULE}?ref=v1.2.0"),
            )
            .judged()
            .ok();
    }
    project.refuses("promote vpc --to prod", "where its files differ");
    let by_commit = format!("{}\" # v1.1.0", upstream.git("rev-parse v1.1.0"));
    assert_eq!(
        project
            .edit_root("prod", "v1.0.0\"", &by_commit)
            .errors("--base HEAD"),
        "version-changed"
    );
    project.git("checkout .");

    project
        .vend("rollback vpc --stage staging")
        .ok()
        .says("where its files differ");
    project.judged().ok().says("warning[risky-move]");
}

#[test]
fn a_new_prod_root_on_a_fork_is_noticed() {
    let (project, _) = roots();
    let source = format!("{}?ref=v1.2.0", second_source(&project, 1));
    project
        .write("envs/prod/eu/main.tf", super::root("eu", &source))
        .judged()
        .ok()
        .says("which no earlier stage runs");
}

#[test]
fn a_fork_under_another_name_leaves_a_warning_on_each_later_move() {
    let (project, _) = roots();
    project
        .edit_root("dev", "//vpc", "//db")
        .judged()
        .ok()
        .says("warning[unguarded-stack]: dev now runs db instead of vpc");
    project
        .edit_root("staging", "v1.0.0", "v1.3.0")
        .judged()
        .ok()
        .says("warning[risky-move]")
        .says("no other stage tries its versions");
}

#[test]
fn a_move_from_git_to_a_registry_keeps_versions_and_rejections() {
    let (project, _) = roots();
    let registry = Registry::start(&project, std::time::Duration::ZERO);
    for tag in TAGS {
        registry.publish("vpc", &tag[1..], &[("main.tf", &format!("# {tag}\n"))]);
    }
    let to_registry = |stage: &str, version: &str| {
        let call = format!("module \"vpc\" {{\n  source = \"{MODULE}?ref=v{version}\"\n}}\n");
        project
            .edit_root(stage, &call, &registry.call("vpc", version))
            .judged()
            .ok()
            .says("0 warnings");
    };
    project
        .through("v1.1.0", &["dev"])
        .vend("reject vpc@v1.2.0 --reason Broken")
        .ok();
    project.commit("Reject");
    to_registry("dev", "1.1.0");
    project
        .through("1.3.0", &["dev"])
        .vend("promote vpc --to staging")
        .ok();
    assert!(project.read("envs/dev/main.tf").contains("\"1.3.0\""));
    assert!(project.read("envs/staging/main.tf").contains("ref=v1.1.0"));
    project.judged().ok();

    to_registry("staging", "1.1.0");
    to_registry("prod", "1.0.0");
    project.refuses("promote vpc@1.2.0 --to staging", "is rejected");
    project.vend("promote vpc --to prod").ok();
    assert_eq!(project.on("prod"), "1.1.0");
}
