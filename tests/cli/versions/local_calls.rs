//! The local folders that a version calls, and what `adopt` refuses to copy.

use super::STAGES;
use crate::support::Dir;

pub fn call(name: &str, source: &str) -> String {
    format!("module \"{name}\" {{\n  source = \"{source}\"\n}}\n")
}

/// Each stage's root calls `modules/web`, which calls `../disk`, which calls `../tags`.
fn web() -> Dir {
    let project = Dir::project();
    for stage in STAGES {
        project.write(
            &format!("envs/{stage}/main.tf"),
            format!(
                "terraform {{\n  required_version = \"~> 1.5\"\n}}\n{}",
                call("web", "../../modules/web")
            ),
        );
    }
    project.write("modules/web/main.tf", call("disk", "../disk"));
    project.write("modules/disk/main.tf", call("tags", "../tags"));
    project
        .write("modules/tags/main.tf", "# one\n")
        .commit("Start");
    project
}

fn adopted(settings: &str) -> Dir {
    let project = web();
    project.write("vend.yaml", settings).vend("adopt web").ok();
    project.commit("Adopt");
    project
}

const REMOTE: &str = "nested_modules: remote\n";
const TAGS: &str = "modules/tags/main.tf";

#[test]
fn an_edit_to_a_called_folder_reaches_a_stage_with_the_next_version() {
    let project = adopted("");
    assert_eq!(
        project.read("modules/web-1.0.0/_vend_modules/disk/main.tf"),
        call("tags", "../tags")
    );
    assert_eq!(
        project.read("modules/web-1.0.0/main.tf"),
        call("disk", "./_vend_modules/disk")
    );
    project
        .write(TAGS, "# two\n")
        .check_change()
        .ok()
        .omits("floating-call");
    project.vend("pull web@1.1.0").ok();
    let copies = ["1.0.0", "1.1.0"]
        .map(|version| project.read(&format!("modules/web-{version}/_vend_modules/tags/main.tf")));
    assert_eq!(copies, ["# one\n", "# two\n"]);
    project
        .reads("diff web 1.0.0 1.1.0 --files")
        .ok()
        .says("+# two");
}

#[test]
fn a_change_to_a_folder_that_a_later_stage_calls_in_place_fails() {
    let project = adopted(REMOTE);
    assert_eq!(project.list("modules/web-1.0.0"), "main.tf");
    for harmless in [
        "modules/tags/README.md",
        "modules/tags/examples/main.tf",
        "modules/tags/other/main.tf",
        "modules/web/extra.tf",
    ] {
        project.write(harmless, "# text\n").check_change().ok();
    }
    for harmful in [TAGS, "modules/disk/files/boot.sh"] {
        project
            .write(harmful, "# two\n")
            .check_change()
            .exits(1)
            .says("version-changed")
            .says(harmful);
    }
    project
        .remove("modules/tags")
        .check_change()
        .exits(1)
        .says(TAGS);
}

#[test]
fn pinned_versions_get_their_copies_in_one_change_unless_that_changes_the_code() {
    let project = adopted(REMOTE);
    let receipt = |project: &Dir| {
        project
            .vend("applied --stage prod --format json")
            .ok()
            .json()["receipts"][0]["digest"]
            .clone()
    };
    let before = receipt(&project);
    project
        .write("vend.yaml", "")
        .write(TAGS, "# two\n")
        .vend("pull")
        .ok();
    project
        .check_change()
        .exits(1)
        .says("web-1.0.0/_vend_modules/tags/main.tf")
        .says("restore modules/web-1.0.0");
    project.git("reset -q --hard HEAD^");
    project
        .write("vend.yaml", "")
        .vend("pull")
        .ok()
        .says("Copied 2");
    project.check_change().ok().says("0 warnings");
    assert!(before.is_string() && receipt(&project) == before);
    project.write(TAGS, "# two\n").check_change().ok();
}

#[test]
fn prod_does_not_take_a_version_whose_called_folder_changed_after_staging_left_it() {
    let project = adopted(REMOTE);
    project
        .write("modules/web/main.tf", call("net", "../net"))
        .write("modules/net/main.tf", "# one\n")
        .vend("pull web@1.1.0")
        .ok();
    project
        .write("modules/web/main.tf", "")
        .vend("pull web@1.2.0")
        .ok();
    for line in [
        "1.1.0 --to dev",
        "1.1.0 --to staging",
        "1.2.0 --to dev",
        "1.2.0 --to staging",
    ] {
        project
            .commit("Step")
            .vend(&format!("promote web@{line}"))
            .ok();
    }
    project
        .commit("Step")
        .write("modules/net/main.tf", "# two\n")
        .check_change()
        .ok();
    project.refuses(
        "promote web --to prod",
        "no longer has the code that staging ran",
    );
    project
        .replace("envs/prod/main.tf", "1.0.0", "1.1.0")
        .check_change()
        .exits(1)
        .says("modules/net/main.tf");
}

#[test]
fn a_folder_that_a_copy_would_break_stays_where_it_is() {
    for (main, why) in [
        (
            "locals {\n  a = file(\"${path.module}/../shared/a.txt\")\n}\n",
            "would not reach",
        ),
        (
            "locals {\n  a = fileset(path.module, \"dist/*\")\n}\n",
            "what git ignores",
        ),
        (
            "locals {\n  a = \"../web\"\n}\nmodule \"a\" {\n  source = local.a\n}\n",
            "is computed",
        ),
    ] {
        let project = web();
        project
            .write(".gitignore", "dist/\n")
            .write(TAGS, main)
            .vend("adopt web")
            .ok()
            .says(why);
        assert_eq!(project.list("modules/web-1.0.0"), "main.tf");
        project
            .commit("Adopt")
            .vend("check")
            .ok()
            .says("not part of its version");
    }
}

#[test]
fn a_copy_that_git_ignores_is_rebuilt_from_the_commit_that_had_its_files() {
    let project = web();
    project
        .write(".gitignore", "modules/*-1.*/\n")
        .write(TAGS, "# uncommitted\n");
    project
        .vend("adopt web")
        .ok()
        .says("no clone could rebuild the copy");
    project.commit("Adopt").vend("pull").ok().omits("warning");
    let version = project.commit("Complete").tree("modules/web-1.0.0");
    let clone = project.write(TAGS, "# later\n").fresh_clone();
    clone.vend("pull --frozen").ok();
    assert_eq!(clone.tree("modules/web-1.0.0"), version);
}

#[test]
fn a_patch_sees_through_the_rewritten_call() {
    let project = adopted("");
    project.replace("modules/web-1.0.0/main.tf", "}\n", "  size   = 2\n}\n");
    project
        .write(TAGS, "# two\n")
        .vend("patch web --reason Larger")
        .ok();
    assert!(
        !project
            .read(".vend/patches/web/1-1.0.0+p1.patch")
            .contains("_vend_modules")
    );
    assert!(
        project
            .read("modules/web-1.0.0+p1/main.tf")
            .contains("./_vend_modules/disk\"\n  size")
    );
    assert_eq!(
        project.read("modules/web-1.0.0+p1/_vend_modules/tags/main.tf"),
        "# one\n"
    );
    project.vend("verify").ok();
    project
        .write("modules/web-1.0.0/_vend_modules/tags/main.tf", "")
        .refuses(
            "patch web@1.0.0 --reason No",
            "cannot change the version's copy",
        );
}

#[test]
fn adopt_refuses_what_a_copy_would_change_unless_it_is_forced() {
    let holds_path = "resource \"terraform_data\" \"boot\" {\n  triggers_replace = \
                      \"${path.module}/boot.sh\"\n}\n";
    let reads_build = "resource \"terraform_data\" \"page\" {\n  for_each = \
                       fileset(\"${path.module}/dist\", \"*\")\n}\n";
    for (file, text, says) in [
        ("modules/web/boot.tf", holds_path, "modules/web/boot.tf:2"),
        ("modules/disk/boot.tf", holds_path, "modules/disk/boot.tf:2"),
        ("modules/web/page.tf", reads_build, "modules/web/dist"),
        ("modules/web/local_override.tf", "", "local_override.tf"),
    ] {
        let project = web();
        project
            .write(".gitignore", "dist/\n*_override.tf\n")
            .write(file, text)
            .refuses("adopt web", says);
        project
            .vend("adopt web --force")
            .ok()
            .says("warning")
            .says(says);
    }
    let project = adopted("");
    project
        .write("modules/web/boot.tf", holds_path)
        .vend("pull web@1.1.0")
        .ok()
        .says("holds the module's path");
    project
        .commit("Freeze")
        .vend("promote web --to dev")
        .ok()
        .says("holds the module's path");
    project.check_change().ok().says("risky-move");
}

#[test]
fn the_path_of_an_atmos_component_is_no_reason_to_refuse() {
    let project = Dir::project();
    project.write(
        "atmos.yaml",
        crate::fixtures::ATMOS.replace("stacks: {", "stacks: {name_pattern: '{stage}', "),
    );
    project.write(
        "stacks/dev/a.yaml",
        format!(
            "{}vars: {{stage: dev}}\ncomponents: {{terraform: {{web: {{}}}}}}\n",
            crate::fixtures::S3
        ),
    );
    project.write(
        "components/terraform/web/main.tf",
        "resource \"a\" \"b\" {\n  c = path.module\n}\n",
    );
    project
        .vend("adopt web")
        .ok()
        .omits("holds the module's path");
}

#[test]
fn prune_keeps_a_version_that_nothing_could_restore() {
    let project = adopted("");
    for (version, file) in [
        ("1.1.0", "modules/web/more.tf"),
        ("1.2.0", TAGS),
        ("1.3.0", TAGS),
    ] {
        project
            .write(file, format!("# {version}\n"))
            .vend(&format!("pull web@{version}"))
            .ok();
    }
    project
        .remove("modules/web/more.tf")
        .reads("prune")
        .ok()
        .says("web-1.1.0/more.tf")
        .says("web-1.2.0/_vend_modules/tags/main.tf");
    project.commit("Freeze").vend("prune").ok().omits("warning");
    assert_eq!(project.list("modules/web-1.2.0"), "");
}

#[test]
fn a_copy_has_every_file_that_terraform_loads_and_gains_none() {
    let project = web();
    for name in ["remote.tfstate.tf", "terraform_override.tf.json"] {
        project.write(
            &format!("modules/tags/{name}"),
            if name.ends_with("json") { "{}" } else { "" },
        );
    }
    project
        .write("modules/tags/terraform.tfstate", "{}")
        .vend("adopt web")
        .ok();
    assert_eq!(
        project.list("modules/web-1.0.0/_vend_modules/tags"),
        "main.tf remote.tfstate.tf terraform_override.tf.json"
    );
    project
        .write(".gitignore", "*.zip\n")
        .commit("Adopt")
        .write("modules/web-1.0.0/_vend_modules/tags/built.zip", "")
        .check_change()
        .ok();
    project
        .write("modules/web-1.0.0/_vend_modules/tags/policies/b.json", "{}")
        .check_change()
        .exits(1)
        .says("were added to a copy");
}

#[test]
fn a_file_that_a_version_reads_from_outside_is_guarded() {
    let project = web();
    let reads = "locals {\n  a = file(\"${path.module}/../a.txt\")\n  b = \
                 file(\"${path.module}/../data/${var.stage}.txt\")\n}\n";
    project
        .write("modules/web/read.tf", reads)
        .write("modules/a.txt", "1")
        .write("modules/data/dev.txt", "1");
    project
        .vend("adopt web")
        .ok()
        .says("the code reads modules/a.txt");
    project
        .commit("Adopt")
        .write("modules/data/dev.txt", "2")
        .check_change()
        .ok()
        .says("reads files from");
    project
        .write("modules/a.txt", "2")
        .check_change()
        .exits(1)
        .says("a file which that version reads");
}

#[test]
fn a_path_that_a_later_caller_passes_in_is_found() {
    let project = web();
    project.write("modules/web/main.tf", call("a", "./a") + &call("b", "./b"));
    project.write(
        "modules/web/a/main.tf",
        "resource \"terraform_data\" \"a\" {\n  input = var.script\n}\n",
    );
    project.write(
        "modules/web/b/main.tf",
        call("a", "../a").replace("}\n", "  script = path.module\n}\n"),
    );
    project.refuses("adopt web", "modules/web/a/main.tf:2");
}

#[test]
fn your_own_file_follows_into_the_next_frozen_version() {
    let project = adopted("");
    project
        .write("modules/web-1.0.0/extra.tf", call("tags", "../tags"))
        .vend("pull")
        .ok();
    project.vend("pull web@1.1.0").ok();
    assert_eq!(
        project.read("modules/web-1.1.0/extra.tf"),
        call("tags", "./_vend_modules/tags")
    );
    project.commit("Freeze").vend("promote web --to dev").ok();
}
