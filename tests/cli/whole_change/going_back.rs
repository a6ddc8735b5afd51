//! What a rollback undoes, and the `moved` blocks that it writes.

use super::{LAYOUTS, Layout, STAGES, Team};

const MOVING: [&str; 2] = ["t.a x?", "t.b t.a>t.b x?"];

fn rollback_files(team: &Team) -> String {
    team.project.git("ls-files *vend_rollback*")
}

#[test]
fn an_input_that_changed_since_is_named_and_kept() {
    for layout in LAYOUTS {
        let team = Team::new(layout, &["a? b? c?", "a? b? d?"], "a=1 b=2 c=3");
        team.take("dev", "2.0.0", "a=10 b=20 d=3")
            .take("dev", "2.0.0", "a=10 b=21 d=4");
        team.land("rollback vpc --stage dev")
            .says("were not put back: b");
        team.has("dev", "1.0.0", "a=1 b=21 c=4");
    }
}

#[test]
fn reverse_blocks_come_and_go_and_check_misses_them() {
    for (layout, file) in LAYOUTS.into_iter().zip([
        "dev/vend_rollback_vpc.tf",
        "dev/vend_rollback.tf",
        "components/terraform/vpc/1.0.0/vend_rollback.tf",
    ]) {
        let team = Team::new(layout, &MOVING, "x=1");
        team.land("promote vpc@2.0.0 --to dev");
        team.write("dev", "1.0.0", "x=1")
            .project
            .vend("check --base HEAD")
            .ok()
            .says("warning[moved-blocks]")
            .says(file);
        team.project.git("restore .");
        team.land("rollback vpc --stage dev");
        let prefix = if layout == Layout::Roots {
            "module.vpc."
        } else {
            ""
        };
        assert!(team.project.read(file).ends_with(&format!(
            "moved {{\n  from = {prefix}t.b\n  to   = {prefix}t.a\n}}\n"
        )));
        assert!(
            team.project
                .vend("status")
                .stdout
                .contains("\n  vend reject vpc@2.0.0")
        );
        team.land("promote vpc@2.0.0 --to dev");
        assert_eq!(rollback_files(&team), "");
    }
}

#[test]
fn the_file_in_a_shared_folder_stays_while_a_stage_needs_it_and_holds_no_other_code() {
    let team = Team::new(Layout::Atmos, &MOVING, "x=1");
    for line in [
        "promote vpc@2.0.0 --to dev",
        "promote vpc --to staging",
        "rollback vpc --stage staging",
        "rollback vpc --stage dev",
        "promote vpc@2.0.0 --to dev",
    ] {
        team.land(line);
    }
    let file = rollback_files(&team);
    team.project
        .write(&file, "resource \"t\" \"sly\" {}\n")
        .refuses("check", "rollback-file");
    team.project.git("restore .");
    team.land("promote vpc@2.0.0 --to staging");
    assert_eq!(rollback_files(&team), "");
}

#[test]
fn each_key_gets_a_block_and_unknown_keys_get_commands() {
    for (argument, expected) in [
        ("count=2", "from module.vpc[1].t.b to module.vpc[1].t.a"),
        (
            "for_each=toset([\"x\",\"y\"])",
            "from module.vpc[\"y\"].t.b to module.vpc[\"y\"].t.a",
        ),
        (
            "for_each=data.zones.all.names",
            "terraform state mv 'module.vpc[KEY].t.b' 'module.vpc[KEY].t.a'",
        ),
    ] {
        let team = Team::new(Layout::Roots, &MOVING, argument);
        team.land("promote vpc@2.0.0 --to dev");
        team.project
            .vend("rollback vpc --stage dev")
            .ok()
            .says(expected);
        assert_eq!(
            team.project.list("dev").contains("vend_rollback"),
            !expected.contains("state mv")
        );
    }
}

#[test]
fn a_root_that_another_stage_loads_on_the_newer_version_gets_commands() {
    let team = Team::new(Layout::Roots, &MOVING, "");
    for stage in STAGES {
        team.project
            .remove(stage)
            .write(&format!("app/env/{stage}.tfvars"), "vpc = \"1.0.0\"\n");
    }
    let root = "variable \"vpc\" {}\nmodule \"vpc\" {\n  source = \"../components/terraform/vpc/${var.vpc}\"\n}\n";
    team.project.write("app/main.tf", root).commit("One root");
    team.land("promote vpc@2.0.0 --to dev");
    team.land("promote vpc --to staging");
    team.project
        .vend("rollback vpc --stage staging")
        .ok()
        .says("app:dev loads the same root")
        .says("terraform state mv module.vpc.t.b module.vpc.t.a");
    assert!(!team.project.list("app").contains("vend_rollback"));
}

#[test]
fn a_callers_own_blocks_travel_and_are_reversed() {
    let team = Team::new(Layout::Roots, &["t.a", "t.b"], "");
    let block = "moved {\n  from = module.vpc.t.a\n  to   = module.vpc.t.b\n}\n";
    team.project.write(
        "dev/moved.tf",
        format!("{block}moved {{\n  from = module.vpc.t.c[\"dev\"]\n  to = module.vpc.t.d\n}}\n"),
    );
    team.take("dev", "2.0.0", "")
        .land("promote vpc --to staging")
        .says("cannot repeat: dev moved module.vpc.t.c[\"dev\"]");
    assert_eq!(team.project.read("staging/moved.tf"), block);
    team.land("rollback vpc --stage staging");
    assert_eq!(team.project.list("staging"), "main.tf vend_rollback_vpc.tf");
    team.land("promote vpc@2.0.0 --to staging");
    assert_eq!(team.project.list("staging"), "main.tf moved.tf");
}

#[test]
fn a_checkout_that_is_behind_its_remote_is_warned() {
    let team = Team::new(Layout::Roots, &["", ""], "");
    team.take("dev", "2.0.0", "")
        .project
        .git("clone -q . ../copy");
    let copy = team.project.beside("copy");
    copy.vend("rollback vpc --stage dev --dry-run")
        .ok()
        .omits("is behind");
    team.take("staging", "2.0.0", "");
    copy.vend("rollback vpc --stage dev")
        .ok()
        .says("is behind the remote's main");
}
