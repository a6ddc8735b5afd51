//! The user's own files in a version folder are part of the version.

use super::local_calls::call;
use super::{STAGES, file};
use crate::fixtures::{A, B, C};
use crate::support::Dir;

const OPEN: &str = "locals {\n  cidr = \"0.0.0.0/0\"\n}\n";
const FIXED: &str = "locals {\n  cidr = \"10.0.0.0/8\"\n}\n";

/// Every stage is on A. A and B have the user's `rules.tf`.
fn with_rules() -> (Dir, Dir) {
    let (project, upstream) = Dir::vendored();
    project
        .write(&file(A, "rules.tf"), OPEN)
        .vend(&format!("pull vpc@{B}"))
        .ok();
    project.commit("Start");
    (project, upstream)
}

fn provider_lock(version: &str, hashes: &str) -> String {
    format!(
        "provider \"registry.terraform.io/acme/thing\" {{\n  version = \"{version}\"\n  hashes = \
         [{hashes}]\n}}\n"
    )
}

#[test]
fn a_change_after_a_later_stage_took_the_version_fails_and_the_hint_works() {
    for change in ["rules.tf", "new_override.tf", "delete"] {
        let (project, _upstream) = with_rules();
        project
            .write(&file(A, "NOTES.md"), "Why\n")
            .check_change()
            .ok();
        let before = project.tree(&file(A, ""));
        match change {
            "delete" => project.remove(&file(A, "rules.tf")),
            name => project.write(&file(A, name), FIXED),
        };
        project
            .check_change()
            .exits(1)
            .says("version-changed")
            .says(&format!("vend patch vpc@{A} --reason"));
        project.vend(&format!("patch vpc@{A} --reason Close")).ok();
        assert_eq!(project.tree(&file(A, "")), before);
        for patched in [A, B].map(|version| format!("{version}+p1")) {
            let (name, text) = if change == "delete" {
                ("rules.tf", "")
            } else {
                (change, FIXED)
            };
            assert_eq!(project.read(&file(&patched, name)), text);
        }
        project.commit("Patch").vend("check --base HEAD~2").ok();
        project.roll(&format!("{B}+p1"), &STAGES[..1]);
    }
}

#[test]
fn the_first_stage_may_still_try_changes() {
    let (project, _upstream) = with_rules();
    project
        .roll(B, &["dev"])
        .write(&file(B, "rules.tf"), FIXED)
        .check_change()
        .ok()
        .says("0 warnings");
    project.roll(B, &STAGES[1..]);
}

#[test]
fn a_version_that_a_later_stage_has_left_stays_as_it_ran() {
    let (project, _upstream) = with_rules();
    project.vend(&format!("pull vpc@{C}")).ok();
    project
        .take(&["dev", "staging"], &[B])
        .commit("B")
        .take(&["dev", "staging"], &[C])
        .commit("C");
    project
        .write(&file(B, "fix_override.tf"), FIXED)
        .check_change()
        .exits(1)
        .says("after staging took it");
    project.refuses("promote vpc --to prod", "fix_override.tf");
}

#[test]
fn a_move_that_loses_a_fix_or_a_file_is_refused_by_name() {
    for (name, why) in [
        ("rules.tf", "has an older copy of your own rules.tf"),
        ("late.tf", "lacks your own late.tf"),
    ] {
        let (project, _upstream) = with_rules();
        project
            .write(&file(A, name), FIXED)
            .refuses("promote vpc --to dev", why);
        project.commit("Fix").refuses("promote vpc --to dev", why);
        project
            .pin("dev/a", B)
            .vend("check --base HEAD")
            .exits(1)
            .says(why);
        project
            .pin("dev/a", A)
            .write(&file(B, name), "# This version needs no such rule.\n");
        project.roll(B, &["dev"]);
    }
}

#[test]
fn a_file_that_was_changed_for_the_new_version_is_no_older_copy_and_a_rollback_only_warns() {
    let (project, _upstream) = with_rules();
    project
        .write(&file(B, "rules.tf"), FIXED)
        .write(&file(B, "new.tf"), FIXED.replace("cidr", "other"));
    project
        .roll(B, &["dev"])
        .vend("rollback vpc --stage dev")
        .ok()
        .says("older copy of your own rules.tf")
        .says("lacks your own new.tf");
}

#[test]
fn a_call_in_your_own_file_is_fixed_for_each_version() {
    let (project, _upstream) = Dir::vendored();
    let roles = "components/terraform/roles/main.tf";
    project
        .write(roles, "# one\n")
        .write(&file(A, "providers.tf"), call("roles", "../../roles"))
        .commit("Start")
        .vend("pull")
        .ok();
    assert_eq!(
        project.read(&file(A, "providers.tf")),
        call("roles", "./_vend_modules/roles")
    );
    project.check_change().ok().says("0 warnings");
    project
        .write(roles, "# two\n")
        .vend(&format!("pull vpc@{B}"))
        .ok();
    assert_eq!(
        [A, B].map(|version| project.read(&file(version, "_vend_modules/roles/main.tf"))),
        ["# one\n", "# two\n"]
    );
    project.roll(B, &STAGES);
    // Someone copies the team's usual file over the rewritten one.
    project
        .write(&file(B, "providers.tf"), call("roles", "../../roles"))
        .check_change()
        .exits(1)
        .says("providers.tf");
    project.vend("pull").ok().says("Restored");
    project.commit("Restore").vend("check --base HEAD~2").ok();
}

#[test]
fn a_file_counts_wherever_terraform_loads_it_from() {
    let (project, _upstream) = Dir::vendored();
    project.write(
        &file(A, "own.tf"),
        call("a", "./test/a") + &call("b", "./.local") + &call("c", "./sub"),
    );
    project.write(
        &file(A, "sub/main.tf"),
        "locals {\n  a = file(\"${path.module}/motd.md\")\n}\n",
    );
    let loaded = [
        "test/a/main.tf",
        ".local/main.tf",
        "sub/motd.md",
        ".a.auto.tfvars",
        "own_override.tf",
    ];
    for name in loaded {
        project.write(&file(A, name), "# one\n");
    }
    project
        .commit("Start")
        .write(".gitignore", "*_override.tf\n")
        .write(&file(A, "test/b/main.tf"), "")
        .check_change()
        .ok();
    for name in loaded {
        project
            .remove(&file(A, name))
            .check_change()
            .exits(1)
            .says("version-changed")
            .says(name);
        project.git("reset -q --hard HEAD^");
    }
}

#[test]
fn hashes_that_init_adds_are_no_edit() {
    let (project, upstream) = Dir::vendored();
    upstream
        .write(
            "vpc/.terraform.lock.hcl",
            provider_lock("1.0.0", "\"h1:mac=\""),
        )
        .release(B);
    project.vend(&format!("pull vpc@{B}")).ok();
    project.commit("Start");
    for version in [A, B] {
        project.write(
            &file(version, ".terraform.lock.hcl"),
            provider_lock("1.0.0", "\"h1:linux=\", \"h1:mac=\""),
        );
    }
    project.check_change().ok().says("0 warnings");
    project.reads("pull").ok();
    project
        .roll(B, &STAGES)
        .vend("applied vpc --stage dev")
        .ok();
    project
        .replace(&file(B, ".terraform.lock.hcl"), "1.0.0", "2.0.0")
        .vend("check")
        .exits(1)
        .says("lock-drift");
}

#[test]
fn a_provider_lock_follows_only_into_a_version_that_it_fits() {
    let (project, upstream) = Dir::vendored();
    for (version, range) in [(B, ">= 1.0"), (C, ">= 2.0")] {
        let needs = format!(
            "terraform {{\n  required_providers {{\n    thing = {{ source = \"acme/thing\", \
             version = \"{range}\" }}\n  }}\n}}\n"
        );
        upstream.write("vpc/main.tf", needs).release(version);
    }
    project
        .write(&file(A, ".terraform.lock.hcl"), provider_lock("1.0.0", ""))
        .vend(&format!("pull vpc@{B}"))
        .ok();
    project
        .vend(&format!("pull vpc@{C}"))
        .ok()
        .says("that file is not copied");
    assert_eq!(
        [B, C].map(|version| project.list(&file(version, "")).contains(".lock.hcl")),
        [true, false]
    );
    project.take(&["dev"], &[B, C]);
}
