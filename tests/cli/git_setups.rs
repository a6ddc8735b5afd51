//! vend works wherever git works, and never takes what it could not read for absent.

use crate::fixtures::{A, B, C};
use crate::support::Dir;

/// Dev has taken B, and its apply has failed.
pub fn failed_in_dev() -> Dir {
    let project = Dir::three_stages();
    project
        .commit("Start")
        .take(&["dev"], &[B])
        .commit("Promote");
    project.vend("applied --stage dev --failed").ok();
    project
}

fn clone(project: &Dir, name: &str, options: &str) -> Dir {
    project.git("config uploadpack.allowFilter true");
    project.git(&format!(
        "clone -q {options} file://{} ../{name}",
        project.path.display()
    ));
    project.beside(name)
}

#[test]
fn a_repository_with_an_extension_that_only_git_knows_is_read() {
    let project = failed_in_dev();
    project.git("config core.repositoryformatversion 1");
    project.git("config extensions.noop-v1 true");
    project.refuses("promote vpc --to staging", "the apply of dev/a failed");
    project.vend("check --base HEAD~1").ok();
    project.vend("applied --stage dev").ok();
    project.vend("promote vpc --to staging").ok();
}

#[test]
fn another_users_checkout_is_read_exactly_where_git_trusts_it() {
    let foreign = failed_in_dev().with("GIT_TEST_ASSUME_DIFFERENT_OWNER", 1);
    foreign
        .vend("promote vpc --to staging")
        .exits(1)
        .says("safe.directory");
    foreign.git("config --global safe.directory *");
    foreign
        .vend("promote vpc --to staging")
        .exits(1)
        .says("the apply of dev/a failed");
}

#[test]
fn the_remote_may_have_any_name() {
    let project = failed_in_dev();
    let clone = clone(&project, "clone", "--origin upstream");
    clone.refuses(
        "promote vpc --to staging",
        "git fetch upstream vend-applied",
    );
    clone.git("remote add fork ../nowhere");
    clone.vend("applied --stage dev --push").ok();
    project.vend("promote vpc --to staging").ok();
}

#[test]
fn a_damaged_branch_of_receipts_is_not_an_absent_one() {
    let project = failed_in_dev();
    project.write(".git/refs/heads/vend-applied", "not an id\n");
    project
        .vend("promote vpc --to staging")
        .exits(1)
        .says("vend-applied");
}

#[test]
fn a_blobless_clone_invents_no_history() {
    let project = Dir::three_stages();
    project
        .commit("Start")
        .take(&["dev"], &[B])
        .commit("Promote");
    project.pin("dev/a", C).commit("By hand");
    let blobless = clone(&project, "blobless", "--filter=blob:none");
    blobless
        .vend("history --format csv")
        .ok()
        .omits(",remove,")
        .says("this clone lacks");
    blobless.pin("staging/a", C).commit("Skip");
    blobless.vend("check --base HEAD~1").exits(1);
}

#[test]
fn a_blobless_clone_fetches_the_receipts() {
    let blobless = clone(&failed_in_dev(), "blobless", "--filter=blob:none");
    blobless
        .vend("promote vpc --to staging")
        .exits(1)
        .says("the apply of dev/a failed");
    blobless.vend("applied --stage dev --push").ok();
    blobless.vend("promote vpc --to staging").ok();
}

#[test]
fn a_ref_that_an_earlier_origin_left_hides_no_receipt() {
    let clone = clone(&failed_in_dev(), "clone", "--origin up");
    clone.git("update-ref refs/remotes/origin/old HEAD");
    clone.refuses("promote vpc --to staging", "the apply of dev/a failed");
}

#[test]
fn receipts_are_signed_where_git_is_set_to_sign() {
    let project = Dir::three_stages();
    project.commit("Start").sign_commits();
    project.vend("applied --stage dev").ok();
    assert!(
        project
            .git("cat-file commit vend-applied")
            .contains("gpgsig")
    );
    project.git("config gpg.program false");
    project.vend("applied --stage prod").exits(1).says("sign");
}

#[test]
fn an_old_journal_undoes_nothing_that_has_been_committed_since() {
    let project = Dir::three_stages();
    project.write("deleted.tf", "old\n").commit("Start");
    project
        .write("added.tf", "new\n")
        .write("edited.tf", "mine\n")
        .remove("deleted.tf")
        .commit("A colleague's work");
    project.write("uncommitted.tf", "new\n");
    // `b2xkCg==` is `old` in base64, and the digest is that of `new`.
    let old = r#"["b2xkCg==", false]"#;
    let new = r#""sha256:7aa7a5359173d05b63cfd682e3c38487f3cb4f7f1d60659fe59fab1505977d4c""#;
    let entries = [
        ("added", "null", new),
        ("edited", old, new),
        ("deleted", old, "null"),
        ("uncommitted", "null", new),
        ("never-committed", old, "null"),
    ]
    .map(|(name, before, after)| {
        format!(r#"{{"path": "{name}.tf", "before": {before}, "after": {after}}}"#)
    });
    project.write(
        ".vend/journal/changes.json",
        format!("[{}]", entries.join(",")),
    );

    project
        .vend(&format!("reject vpc@{A} --reason old"))
        .ok()
        .says("interrupted");
    assert_eq!(
        project.git("status --short -- *.tf"),
        "?? never-committed.tf"
    );
    assert_eq!(project.read("never-committed.tf"), "old\n");
}

#[test]
fn a_release_is_made_from_the_branch_that_the_settings_name() {
    let project = Dir::project();
    project.write("main.tf", "").release("v1.0.0");
    project.git("switch -qc trunk");
    project.write("main.tf", "# Fixed\n").commit("Fix");
    project
        .vend("release check .@1.0.1")
        .says("FAIL  default branch");
    project
        .write("vend.yaml", "history: {branch: trunk}\n")
        .commit("Name the branch");
    project
        .vend("release check .@1.0.1")
        .says("ok    default branch");
}
