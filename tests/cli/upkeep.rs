//! `verify`, `outdated`, `update`, `prune` and `cache`.

use serde_json::json;

use crate::fixtures::{A, B, C, manifest};
use crate::support::Dir;

#[test]
fn verify_names_each_changed_or_missing_file() {
    let (project, _upstream) = Dir::vendored();
    project
        .write("components/terraform/vpc/1.9.0/mine.tf", "")
        .reads("verify")
        .ok();
    project
        .write("components/terraform/vpc/1.9.0/main.tf", "edited")
        .remove("components/terraform/vpc/1.9.0/README.md");
    project
        .refuses("verify", "changed  components/terraform/vpc/1.9.0/main.tf")
        .says("missing  components/terraform/vpc/1.9.0/README.md");
}

#[test]
fn outdated_counts_releases_for_each_stage() {
    let (project, upstream) = Dir::vendored();
    upstream.release("3.0.0-rc.1").release("other-9");
    let report = project
        .pin("dev/a", B)
        .reads("outdated --format json")
        .ok()
        .json();
    let row = &report["components"][0];
    assert_eq!(
        (
            &row["latest"],
            &row["stages"][0],
            &row["stages"][2]["behind"]
        ),
        (
            &json!(C),
            &json!({"stage": "dev", "version": B, "behind": 1, "changing": 1, "earlier_upstream": false}),
            &json!(2)
        )
    );
}

#[test]
fn update_stays_within_constraints_and_keeps_comments() {
    let (project, _upstream) = Dir::vendored();
    project
        .replace(
            "vendor.yaml",
            "targets",
            "constraints: {version: ^1}, targets",
        )
        .replace("vendor.yaml", "spec:", "# Why\nspec: # and how");
    let before = project.read("vendor.yaml");
    project.reads("update --dry-run").ok().says(B);
    project.refuses(
        &format!("update vpc@{C}"),
        "the manifest does not let vpc be set to",
    );
    project.vend("update").ok();
    assert_eq!(
        (
            project.read("vendor.yaml"),
            project.read(&format!("components/terraform/vpc/{B}/main.tf"))
        ),
        (before.replace(A, B), format!("# {B}\n"))
    );
    project.reads("update").ok().says("Nothing to do");
}

#[test]
fn prune_keeps_what_is_needed_and_what_the_user_wrote() {
    let (project, upstream) = Dir::vendored();
    let versions = [B, C, "3.0.0", "4.0.0", "5.0.0"];
    for version in versions {
        upstream.git(&format!("tag -f {version}"));
        project.vend(&format!("pull vpc@{version}")).ok();
    }
    project
        .replace("vendor.yaml", A, "5.0.0")
        .take(&["dev"], &versions)
        .take(&["staging", "prod"], &versions[..3]);
    project
        .write("components/terraform/vpc/1.9.0/mine.tf", "")
        .write("components/terraform/vpc/0.1/main.tf", "")
        .write("components/terraform/vpc/1.10.0/main.tf", "edited");
    project.vend("prune").ok().says("has been edited");
    let left = project
        .list("components/terraform/vpc")
        .replace("/README.md", "")
        .replace("/main.tf", "");
    assert_eq!(
        left,
        "0.1 1.10.0 1.10.0 1.9.0/mine.tf 2.0.0 2.0.0 3.0.0 3.0.0 4.0.0 4.0.0 5.0.0 5.0.0"
    );
    project.vend("prune --force").ok();
    project.reads("pull").ok();
    project.vend("verify").ok();
}

#[test]
fn cleaning_the_cache_removes_only_its_own() {
    let (project, _upstream) = Dir::vendored();
    let cache = project.beside("cache");
    assert_eq!(
        std::fs::canonicalize(project.vend("cache dir").ok().stdout.trim()).unwrap(),
        cache.path
    );
    cache.write("mine", "");
    project.drop_cache();
    assert_eq!(cache.list(""), "mine");
}

#[test]
fn a_pruned_version_is_not_vendored_and_comes_back_only_as_it_was() {
    let (project, upstream) = Dir::vendored();
    project
        .write("components/terraform/vpc/1.9.0/mine.tf", "")
        .vend(&format!("pull vpc@{B} vpc@{C}"))
        .ok();
    project.vend("prune").ok();
    assert_eq!(project.list("components/terraform/vpc/1.10.0"), "mine.tf");
    project.refuses(&format!("promote vpc@{B} --to dev"), "not vendored");
    upstream.write("vpc/main.tf", "moved").release(B);
    project
        .drop_cache()
        .vend(&format!("pull vpc@{B}"))
        .ok()
        .says("the tag has moved");
    assert_eq!(
        project.read("components/terraform/vpc/1.10.0/main.tf"),
        format!("# {B}\n")
    );
}

#[test]
fn update_refuses_to_give_one_line_two_versions() {
    let (project, _upstream) = Dir::vendored();
    project.replace(
        "vendor.yaml",
        "- {component: vpc",
        "- &a {constraints: {version: ^1}, component: vpc",
    );
    project.write(
        "vendor.yaml",
        project.read("vendor.yaml")
            + "    - {<<: *a, component: db, constraints: {}, targets: ['db/{{.Version}}']}\n",
    );
    project.refuses("update", "anchor");
    project.refuses("update db", "anchor");
}

#[test]
fn an_update_says_what_to_do_about_a_sibling_of_the_same_repository() {
    let project = Dir::project();
    let upstream = project.repository("upstream");
    for version in [A, C] {
        upstream
            .write(
                "db/main.tf",
                "module \"label\" {\n  source = \"../label\"\n}\n",
            )
            .write("label/main.tf", format!("# {version}\n"))
            .release(version);
    }
    let source = |name: &str, target: &str| {
        format!(
            "component: {name}, version: {A}, targets: ['components/terraform/{target}'], \
             source: 'git::{}//{name}?ref={{{{.Version}}}}'",
            upstream.path.display()
        )
    };
    let sources = [source("db", "db-{{.Version}}"), source("label", "label")];
    project
        .write("vendor.yaml", manifest(&[&sources[0], &sources[1]]))
        .write("components/terraform/label/main.tf", format!("# {A}\n"))
        .refuses("update label", "run `vend pull label` first");
    project.vend("pull").ok().omits("gets a copy");
    project
        .vend("update db --dry-run")
        .ok()
        .says(&format!("db {C} gets a copy of label {A}"));
    project.vend("update db label").ok().omits("gets a copy");
    let copy = format!("components/terraform/db-{C}/_vend_modules/label/main.tf");
    assert_eq!(project.read(&copy), format!("# {C}\n"));
}
