//! A rollback that can be trusted in the middle of the night.

use std::net::TcpListener;

use super::{MODULE, roots};
use crate::fixtures::{A, B, C};
use crate::support::Dir;

/// A root in dev that went from A to B, which renames a resource. The second is its upstream.
fn promoted() -> (Dir, Dir) {
    let project = Dir::project();
    let upstream = project.repository("upstream");
    upstream
        .write("vpc/main.tf", "resource \"t\" \"a\" {}\n")
        .release(A);
    upstream
        .write(
            "vpc/main.tf",
            "resource \"t\" \"b\" {}\nmoved {\n  from = t.a\n  to = t.b\n}\n",
        )
        .release(B)
        .release(C);
    project
        .calls(
            "dev",
            &format!("git::{}//vpc?ref={A}", upstream.path.display()),
        )
        .commit("Start")
        .land(&["dev"], B);
    (project, upstream)
}

#[test]
fn a_version_is_never_made_up_from_todays_code() {
    let project = roots(&["prod"], "../modules/vpc");
    project
        .write("modules/vpc/main.tf", "# released\n")
        .commit("Add")
        .vend("adopt vpc")
        .ok();
    project
        .commit("Adopt")
        .write("modules/vpc/main.tf", "# next\n")
        .vend("pull vpc@1.1.0")
        .ok();
    project
        .land(&["prod"], "1.1.0")
        .remove("modules/vpc-1.0.0")
        .commit("Remove")
        .drop_cache();
    project.refuses("rollback vpc --stage prod", "1.0.0");
}

#[test]
fn moved_blocks_are_fetched_and_given_the_callers_addresses() {
    promoted()
        .0
        .drop_cache()
        .vend("rollback vpc --stage dev")
        .ok()
        .says("from module.vpc.t.b to module.vpc.t.a")
        .omits("is renamed or removed");
}

#[test]
fn a_moved_tag_is_named_with_the_commit_that_ran() {
    let (project, upstream) = promoted();
    let ran = upstream.git(&format!("rev-parse {B}"));
    project.land(&["dev"], C);
    upstream.git(&format!("tag -f {B} {A}"));
    project
        .vend("rollback vpc --stage dev")
        .ok()
        .says("has moved")
        .says(&ran);
}

#[test]
fn a_silent_remote_stops_nothing() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let project = roots(
        &["dev"],
        &format!(
            "git::http://{}/vpc.git?ref={A}",
            silent.local_addr().unwrap()
        ),
    );
    project
        .replace("dev/main.tf", A, B)
        .commit("Edit")
        .vend("rollback vpc --stage dev")
        .ok()
        .says("was not checked")
        .says("3 s");
    assert_eq!(project.on("dev"), A);
}

#[test]
fn moving_more_than_the_last_promotion_comes_with_the_narrower_command() {
    let project = roots(&["dev/a", "dev/b"], &format!("{MODULE}?ref={A}"));
    for stack in ["dev/a", "dev/b"] {
        project
            .vend(&format!(
                "promote vpc@{B} --to dev --stack {stack} --offline"
            ))
            .ok();
        project.commit("Promote");
    }
    let narrower = "rollback vpc --stage dev --stack dev/b";
    project
        .vend("rollback vpc --stage dev --offline --dry-run")
        .ok()
        .says(narrower);
    project
        .vend(&format!("{narrower} --offline"))
        .ok()
        .omits("also moves");
    assert_eq!(project.on("dev"), format!("{B} {A}"));
}
