//! What a rollback undoes, and the `moved` blocks that it writes.

use super::{LAYOUTS, Layout, STAGES, Team, module};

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
    let below = file.replace("vend_rollback", "sub/vend_rollback");
    team.project
        .write(&below, "resource \"t\" \"sly\" {}\n")
        .refuses("check", "rollback-file");
    team.project.remove(&below);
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
    let root = "variable \"vpc\" {}\nmodule \"vpc\" {\n  source = \
                \"../components/terraform/vpc/${var.vpc}\"\n}\n";
    team.project.write("app/main.tf", root).commit("One root");
    team.land("promote vpc@2.0.0 --to dev");
    team.land("promote vpc --to staging");
    team.project
        .vend("rollback vpc --stage staging")
        .ok()
        .says("app:dev runs the same root")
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

#[test]
fn the_blocks_follow_a_stack_that_moves_again_before_it_has_applied() {
    let versions = ["t.a t.w", "t.a", "t.a t.x", "t.b t.a>t.b"];
    for (next, folder) in [
        ("promote vpc@3.0.0 --to dev", "3.0.0"),
        ("rollback vpc --stage dev", "1.0.0"),
    ] {
        for layout in LAYOUTS {
            let team = Team::new(layout, &versions, "");
            team.take("dev", "2.0.0", "").take("dev", "4.0.0", "");
            team.land("rollback vpc --stage dev");
            team.land(next);
            let file = match layout {
                Layout::Atmos => format!("components/terraform/vpc/{folder}/vend_rollback.tf"),
                _ => rollback_files(&team),
            };
            let text = team.project.read(&file).replace("module.vpc.", "");
            assert!(text.ends_with("from = t.b\n  to   = t.a\n}\n"), "{text}");
        }
    }
}

#[test]
fn the_blocks_go_once_a_receipt_shows_the_rollback() {
    for layout in LAYOUTS {
        let team = Team::new(layout, &["t.a", "t.a t.x", "t.b t.a>t.b"], "");
        team.take("dev", "3.0.0", "")
            .land("rollback vpc --stage dev");
        team.project.vend("applied --stage dev").ok();
        team.land("promote vpc@2.0.0 --to dev");
        assert_eq!(rollback_files(&team), "");
    }
}

#[test]
fn a_second_rollback_drops_a_block_whose_resource_the_older_version_declares() {
    let team = Team::new(Layout::Roots, &["t.a t.b", "t.a", "t.b t.a>t.b"], "");
    team.take("dev", "2.0.0", "")
        .take("dev", "3.0.0", "")
        .land("rollback vpc --stage dev");
    assert_ne!(rollback_files(&team), "");
    team.land("rollback vpc --stage dev");
    assert_eq!(rollback_files(&team), "");
}

#[test]
fn one_new_input_does_not_stand_for_two_dropped_ones() {
    let team = Team::new(Layout::Roots, &["a? b?", "c? d?"], "a=1 b=1");
    team.take("dev", "2.0.0", "c=1 d=1")
        .write("staging", "2.0.0", "c=1");
    team.project
        .vend("check --base HEAD")
        .says("loses its value");
}

#[test]
fn check_warns_of_a_move_by_hand_that_leaves_the_blocks_behind() {
    let team = Team::new(Layout::Atmos, &["t.a", "t.a t.x", "t.b t.a>t.b"], "");
    team.take("dev", "3.0.0", "")
        .land("rollback vpc --stage dev");
    team.write("dev", "2.0.0", "");
    let check = || team.project.vend("check --base HEAD").ok();
    check()
        .says("warning[moved-blocks]")
        .says("vpc/2.0.0/vend_rollback.tf")
        .says("from = t.b");
    team.project.git("restore .");
    team.project.vend("applied --stage dev").ok();
    team.write("dev", "2.0.0", "");
    check().omits("moved-blocks");
}

#[test]
fn a_second_stage_is_not_told_that_the_shared_blocks_are_missing() {
    let team = Team::new(Layout::Atmos, &MOVING, "x=1");
    team.take("dev", "2.0.0", "x=1")
        .take("staging", "2.0.0", "x=1");
    for stage in ["staging", "dev"] {
        team.land(&format!("rollback vpc --stage {stage}"))
            .omits("renamed or removed");
    }
}

#[test]
fn a_rename_beside_an_unrelated_new_input_loses_no_value() {
    for layout in LAYOUTS {
        let team = Team::new(layout, &["a?", "b? c?"], "a=N");
        team.take("dev", "2.0.0", "b=0 c=7")
            .land("promote vpc --to staging");
        team.project
            .vend("check --base HEAD^")
            .ok()
            .omits("loses its value");
    }
}

#[test]
fn a_second_rollback_leads_the_earlier_blocks_into_its_own() {
    let team = Team::new(
        Layout::Roots,
        &["t.a", "t.b t.a>t.b", "t.c t.a>t.b t.b>t.c"],
        "",
    );
    team.take("dev", "2.0.0", "")
        .take("dev", "3.0.0", "")
        .land("rollback vpc --stage dev");
    team.land("rollback vpc --stage dev");
    let text = team
        .project
        .read("dev/vend_rollback_vpc.tf")
        .replace("module.vpc.t.", "");
    let lines = Vec::from_iter(
        text.lines()
            .filter_map(|line| Some(line.split_once(" = ")?.1)),
    );
    assert_eq!(lines, ["c", "b", "b", "a"]);
}

#[test]
fn a_reverse_block_by_hand_must_aim_right_and_go_before_the_next_promotion() {
    let team = Team::new(Layout::Roots, &MOVING, "");
    let block =
        |to: &str| format!("moved {{\n  from = module.vpc.t.b\n  to = module.vpc.t.{to}\n}}\n");
    team.take("dev", "2.0.0", "").write("dev", "1.0.0", "");
    team.project
        .write("dev/vend_rollback_vpc.tf", block("typo"))
        .vend("check --base HEAD")
        .says("warning[moved-blocks]");
    team.project
        .remove("dev/vend_rollback_vpc.tf")
        .write("dev/back.tf", block("a"))
        .commit("Back");
    team.project.refuses(
        "promote vpc@2.0.0 --to dev",
        "leads away from module.vpc.t.b",
    );
}

#[test]
fn a_rename_of_an_inherited_input_is_undone_with_todays_value() {
    let team = Team::new(Layout::Terragrunt, &["a?", "b?"], "");
    let write = |version, inputs| {
        let head = "include {\n  path = \"../root.hcl\"\n}\n".to_owned();
        team.project
            .write("root.hcl", "inputs = { a = 0 }\n")
            .write(&team.file("dev"), head + &team.text(version, inputs))
            .commit("By hand");
    };
    for first in ["a=1", ""] {
        write("1.0.0", first);
        write("2.0.0", if first.is_empty() { "b=0" } else { "b=1" });
        write("2.0.0", "b=7");
        team.land("rollback vpc --stage dev");
        assert!(
            team.project
                .read(&team.file("dev"))
                .ends_with("{\n  a = 7\n}\n")
        );
    }
}

#[test]
fn an_input_is_not_restored_if_it_refers_to_what_is_gone() {
    let team = Team::new(Layout::Roots, &["a?", ""], "a=t.helper.id");
    team.project
        .write("dev/helper.tf", module("t.helper"))
        .commit("Help")
        .remove("dev/helper.tf");
    team.take("dev", "2.0.0", "")
        .land("rollback vpc --stage dev")
        .says("were not put back: a");
    team.has("dev", "1.0.0", "");
}

#[test]
fn inputs_are_restored_after_the_call_was_renamed() {
    let team = Team::new(Layout::Roots, &["a", "b"], "a=1");
    team.take("dev", "2.0.0", "b=1").project.replace(
        "dev/main.tf",
        "module \"vpc\"",
        "module \"core\"",
    );
    team.project
        .write(
            "dev/moved.tf",
            "moved {\n  from = module.vpc\n  to = module.core\n}\n",
        )
        .commit("Rename");
    team.land("rollback vpc --stage dev")
        .says("input `b` is renamed to `a`");
}
