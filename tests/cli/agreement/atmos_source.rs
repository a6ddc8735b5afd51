//! An Atmos `source` is a whole pin.

use super::{CATALOG, atmos};
use crate::support::Dir;

const WORKDIR: &str = "provision: {workdir: {enabled: true}}";

fn fetched(version: &str, more: &str) -> (Dir, Dir) {
    let project = atmos(&format!(
        "source: {{uri: github.com/acme/modules//vpc, version: {version}}}, {more}"
    ));
    let upstream = project.modules(&["1.10", "1.11"]);
    (project, upstream)
}

#[test]
fn it_is_checked_locked_and_shown() {
    let (project, upstream) = fetched("'1.10'", WORKDIR);
    project.vend("outdated").ok().says("1.11");
    project
        .vend("diff vpc 1.10 1.11 --files")
        .ok()
        .says("+# 1.11");
    project.refuses("promote vpc@9.9 --to dev", "9.9");
    project.vend("promote vpc@1.11 --to dev").ok();
    upstream
        .write("vpc/main.tf", "# moved\n")
        .commit("Move")
        .git("tag -f 1.11");
    project.refuses("promote vpc --to prod", "the tag has moved");
}

#[test]
fn stages_cannot_share_one_download() {
    let (project, _upstream) = fetched("'1.10'", "");
    project.refuses(
        "promote vpc@1.11 --to dev",
        "fetches both into components/terraform/vpc",
    );
    project.write(
        "stacks/dev/a.yaml",
        project.read("stacks/dev/a.yaml")
            + "components: {terraform: {vpc: {source: {version: '1.11'}}}}\n",
    );
    project
        .vend("check")
        .exits(1)
        .says("error[shared-download]");
}

#[test]
fn a_workdir_that_holds_a_state_is_not_emptied() {
    let (project, _upstream) = fetched("'1.10'", WORKDIR);
    project
        .replace(CATALOG, "    vpc:", "    net/my-vpc:")
        .replace(
            CATALOG,
            "terraform: {backend_type: s3, backend: {s3: {bucket: b, key: s.tfstate}}}",
            "",
        );
    let state = ".workdir/terraform/dev-net-smy-hvpc/terraform.tfstate.d/dev/terraform.tfstate";
    assert_eq!(project.in_dev("state"), state);
    project
        .write(state, "{}")
        .refuses("promote net/my-vpc@1.11 --to dev", "delete the local state");
}

#[test]
fn an_unquoted_number_is_reported_and_a_move_quotes_it() {
    let (project, _upstream) = fetched("1.10", WORKDIR);
    project
        .vend("check")
        .exits(1)
        .says("ignores the number 1.10");
    project.vend("promote vpc@1.11 --to dev").ok();
    assert!(
        project
            .read("stacks/dev/a.yaml")
            .contains("version: \"1.11\"")
    );
}
