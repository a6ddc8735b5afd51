//! Inputs on the way up.

use super::{LAYOUTS, Layout, STAGES, Team, module};

#[test]
fn a_rename_and_a_removal_travel_and_come_back() {
    for layout in LAYOUTS {
        let team = Team::new(layout, &["a old? keep?", "b keep?"], "a=1N old=2N keep=3N");
        team.take("dev", "2.0.0", "b=10 keep=99");
        team.land("promote vpc --to staging")
            .says("input `a` is renamed to `b`")
            .says("input `old` is removed")
            .says("when it took 2.0.0: keep");
        team.has("staging", "2.0.0", "b=11 keep=31");
        for _ in 0..2 {
            team.land("promote vpc@2.0.0 --to prod");
            team.has("prod", "2.0.0", "b=12 keep=32");
            team.land("rollback vpc --stage prod");
            team.has("prod", "1.0.0", "a=12 old=22 keep=32");
        }
        team.land("rollback vpc --stage dev");
        team.has("dev", "1.0.0", "a=10 old=20 keep=30");
        team.land("promote vpc@2.0.0 --to dev");
        team.has("dev", "2.0.0", "b=10 keep=30");
    }
}

#[test]
fn a_rename_with_another_value_needs_a_person_even_with_a_default() {
    for (layout, new) in LAYOUTS
        .into_iter()
        .flat_map(|layout| [(layout, "mb"), (layout, "mb?")])
    {
        let team = Team::new(layout, &["gb", new], "gb=2N");
        team.take("dev", "2.0.0", "mb=20480");
        team.project
            .refuses("promote vpc --to staging", "needs the input `mb`")
            .says("set mb = 20480")
            .says(&team.file("staging"));
        team.project
            .vend("status")
            .ok()
            .omits("vend promote vpc --to staging");
        team.write("staging", "1.0.0", "gb=21 mb=5")
            .land("promote vpc --to staging");
        team.has("staging", "2.0.0", "mb=5");
    }
}

#[test]
fn a_value_that_changed_in_a_variable_is_no_rename() {
    let team = Team::new(Layout::Roots, &["gb", "mb"], "gb=var.size");
    for stage in STAGES {
        team.project
            .write(&format!("{stage}/size.tf"), "variable \"size\" {}\n")
            .write(&format!("{stage}/terraform.tfvars"), "size = 20\n");
    }
    team.project
        .commit("Sizes")
        .write("dev/terraform.tfvars", "size = 20480\n");
    team.take("dev", "2.0.0", "mb=var.size");
    team.project
        .refuses("promote vpc --to staging", "needs the input `mb`");
}

#[test]
fn equal_values_are_renamed_only_where_the_choice_cannot_matter() {
    let team = Team::new(Layout::Roots, &["a b", "c"], "a=0 b=N");
    team.take("dev", "2.0.0", "c=0");
    team.project
        .refuses("promote vpc --to staging", "needs the input `c`");
    team.take("staging", "1.0.0", "a=7 b=7")
        .land("promote vpc --to staging");
    team.has("staging", "2.0.0", "c=7");
}

#[test]
fn renames_follow_each_other_when_a_stage_skips_a_version() {
    let team = Team::new(Layout::Roots, &["a", "b", "c"], "a=1N");
    team.project
        .write("vend.yaml", "lockstep: previous-stage\n");
    team.take("dev", "2.0.0", "b=10")
        .take("dev", "3.0.0", "c=10")
        .land("promote vpc@3.0.0 --to staging");
    team.has("staging", "3.0.0", "c=11");
}

#[test]
fn check_refuses_what_promote_refuses_and_only_what_got_worse() {
    for layout in LAYOUTS {
        let team = Team::new(layout, &["a? unseen", "unseen fresh"], "a=1");
        team.project
            .refuses("promote vpc@2.0.0 --to dev", "`fresh`")
            .omits("`unseen`");
        team.write("dev", "2.0.0", "a=1")
            .project
            .refuses(
                "check --base HEAD",
                "error[invalid-inputs]: vpc 2.0.0 needs the input `fresh`",
            )
            .omits("`unseen`");
        let run = team
            .project
            .write("vend.yaml", "supplied_inputs: [fresh]\n")
            .vend("check --base HEAD")
            .says("sets the input `a`");
        assert_eq!(
            run.code,
            Some(i32::from(layout == Layout::Roots)),
            "{layout:?}"
        );
    }
}

#[test]
fn an_inherited_value_is_renamed_in_the_stages_own_file() {
    let atmos = Team::new(Layout::Atmos, &["a", "b"], "");
    atmos.project.write(
        "stacks/catalog/vpc.yaml",
        "components: {terraform: {vpc: {vars: {a: {x: 1, y: [two]}}}}}\n",
    );
    let units = Team::new(Layout::Terragrunt, &["a", "b"], "");
    units.project.write(
        "root.hcl",
        "locals {\n  a = \"$${x}\"\n}\ninputs = { a = local.a }\n",
    );
    for (team, head, value, expected) in [
        (
            atmos,
            "import: [catalog/vpc]\n",
            "k=1 b={x:_1,y:_[two]}",
            "        b:\n          x: 1\n",
        ),
        (
            units,
            "include {\n  path = \"../root.hcl\"\n}\n",
            "k=1 b=\"$${x}\"",
            "  b = \"$${x}\"\n",
        ),
    ] {
        let write = |stage, version, inputs| {
            team.project.write(
                &team.file(stage),
                head.to_owned() + &team.text(version, inputs).replace(":_", ": "),
            )
        };
        for stage in STAGES {
            write(stage, "1.0.0", "k=1");
        }
        team.project.commit("Inherit");
        write("dev", "2.0.0", value).commit("By hand");
        team.land("promote vpc --to staging")
            .says("gets the inherited value of `a`");
        assert!(
            team.project.read(&team.file("staging")).contains(expected),
            "{}",
            team.project.read(&team.file("staging"))
        );
        team.land("rollback vpc --stage staging")
            .says("input `b` is removed");
    }
}

#[test]
fn an_edit_that_would_reach_an_heir_is_refused() {
    let team = Team::new(Layout::Atmos, &["a", "b"], "a=1N");
    let heir = "    heir:\n      metadata: {name: heir, component: vpc/1.0.0, inherits: [vpc]}\n";
    team.project
        .write(&team.file("staging"), team.text("1.0.0", "a=11") + heir);
    team.take("dev", "2.0.0", "b=10");
    team.project
        .replace(&team.file("staging"), "heir:", "other:")
        .commit("Rename");
    team.project
        .write("components/terraform/db/main.tf", module("a"))
        .replace(
            &team.file("staging"),
            "component: vpc/1.0.0, inherits",
            "component: db, inherits",
        );
    team.project.commit("Another component").refuses(
        "promote vpc --to staging",
        "would also change the inputs of other",
    );
}

#[test]
fn a_deprecated_input_is_reported() {
    let team = Team::new(Layout::Roots, &["a?", ""], "a=1");
    team.project.write(
        "components/terraform/vpc/2.0.0/main.tf",
        "variable \"a\" {\n  default = 0\n  deprecated = \"Use b\"\n}\n",
    );
    team.project
        .reads("diff vpc 1.0.0 2.0.0")
        .ok()
        .says("input `a` is now deprecated")
        .says("dev sets this input");
}

#[test]
fn an_input_that_both_versions_have_is_no_new_name() {
    let team = Team::new(Layout::Roots, &["legacy? public?", "public?"], "legacy=N");
    team.take("dev", "2.0.0", "public=0")
        .project
        .refuses("promote vpc --to staging", "`public`");
    team.take("dev", "2.0.0", "public=9")
        .land("rollback vpc --stage dev");
    team.has("dev", "1.0.0", "legacy=0 public=9");
}

#[test]
fn a_secret_is_not_shown_and_the_pipeline_may_supply_it() {
    let team = Team::new(Layout::Terragrunt, &["old", "token"], "old=N");
    team.take("dev", "2.0.0", "token=31337")
        .project
        .refuses("promote vpc --to staging", "`token`")
        .omits("31337");
    team.project
        .write("vend.yaml", "supplied_inputs: [token]\n");
    team.land("promote vpc --to staging");
}

#[test]
fn check_notices_a_value_that_is_lost_by_hand_or_in_a_shared_file() {
    let team = Team::new(Layout::Terragrunt, &["a?", "b?"], "a=1");
    team.take("dev", "2.0.0", "b=1")
        .write("staging", "2.0.0", "");
    team.project
        .vend("check --base HEAD")
        .ok()
        .says("loses its value for a");
    team.write("staging", "2.0.0", "b=1")
        .write("prod", "1.0.0", "b=1");
    team.project
        .refuses("check --base HEAD", "in prod stays on its version");
}

/// Each verdict is that of `terraform plan` on a module without the output.
#[test]
fn a_version_that_drops_an_output_is_refused_where_terraform_would_fail() {
    for (argument, value, is_refused) in [
        ("", "module.vpc.id", true),
        ("", r#"module.vpc["id"]"#, true),
        ("", r#"{ name = "a-${lower(module.vpc.id)}" }"#, true),
        ("", "[for id in module.vpc.id : id]", true),
        ("count=1", "module.vpc[0].id", true),
        ("count=1", "module.vpc[*].id", true),
        (r#"for_each={a:1}"#, "module.vpc.a.id", true),
        (r#"for_each={id:1}"#, "module.vpc.id", false),
        ("", "try(module.vpc.vpc_id, module.vpc.id)", false),
        ("", "can(module.vpc.id)", false),
        ("", "false ? module.vpc.id : 1", false),
        ("", r#""module.vpc.id" # module.vpc.id"#, false),
        ("", "module.vpc", false),
    ] {
        let team = Team::new(Layout::Roots, &["id!", "vpc_id!"], argument);
        let output = format!("output \"a\" {{\n  value = {value}\n}}\n");
        let project = team.project.write("dev/out.tf", output).commit("Use");
        if is_refused {
            project
                .refuses("promote vpc@2.0.0 --to dev", "reads the output `id`")
                .says("dev/out.tf:2")
                .says("vpc_id");
            team.write("dev", "2.0.0", argument);
            project.refuses("check --base HEAD", "error[invalid-inputs]");
        } else {
            team.land("promote vpc@2.0.0 --to dev");
        }
    }
}

#[test]
fn a_rollback_warns_of_an_output_that_the_older_version_lacks() {
    let team = Team::new(Layout::Roots, &["id!", "vpc_id!"], "");
    team.project
        .write("dev/out.tf", "output \"a\" { value = module.vpc.vpc_id }\n");
    team.take("dev", "2.0.0", "")
        .land("rollback vpc --stage dev")
        .says("warning: dev reads the output `vpc_id`");
}

/// An Atmos team whose stages inherit the input `a` from a catalog. 2.0.0 calls that input `b`.
fn with_catalog() -> Team {
    let team = Team::new(Layout::Atmos, &["a?", "b?"], "");
    let catalog = "components: {terraform: {vpc: {vars: {a: 7}}}}\n";
    team.project
        .write("atmos.yaml", crate::fixtures::ATMOS)
        .write("stacks/catalog/vpc.yaml", catalog);
    for stage in STAGES {
        inheriting(&team, &team.file(stage), "1.0.0", "x=1");
    }
    team.project.commit("Catalog");
    team
}

fn inheriting(team: &Team, file: &str, version: &str, inputs: &str) {
    let text = team.text(version, inputs);
    team.project
        .write(file, format!("import: [catalog/vpc]\n{text}"));
}

#[test]
fn a_later_rename_in_a_catalog_fails_until_every_stage_has_moved() {
    let team = with_catalog();
    inheriting(&team, "stacks/dev/a.yaml", "2.0.0", "x=1 b=7");
    let project = team.project.commit("Take");
    // Taking out dev's override, which the rename makes needless, hides nothing.
    inheriting(&team, "stacks/dev/a.yaml", "2.0.0", "x=1");
    for stage in ["staging", "prod"] {
        project
            .replace("stacks/catalog/vpc.yaml", "a: 7", "b: 7")
            .refuses(
                "check --base HEAD",
                &format!("{stage}/a stays on its version"),
            )
            .omits("dev/a stays");
        project.git("checkout -q .");
        // The catalog's old name is harmless once the new name has its value.
        team.land(&format!("promote vpc --to {stage}"))
            .omits("warning");
    }
    project
        .replace("stacks/catalog/vpc.yaml", "a: 7", "b: 7")
        .vend("check --base HEAD")
        .ok();
}

#[test]
fn a_new_stack_that_inherits_the_old_name_gets_a_warning() {
    let team = with_catalog();
    inheriting(&team, "stacks/dev/a.yaml", "2.0.0", "x=1 b=7");
    team.project.commit("Take");
    for (inputs, is_warned) in [("x=1", true), ("b=8", false)] {
        inheriting(&team, "stacks/dev/b.yaml", "2.0.0", inputs);
        let run = team.project.vend("check --base HEAD").ok();
        assert_eq!(run.stdout.contains("loses its value for a"), is_warned);
    }
}

#[test]
fn a_rename_one_commit_after_the_pin_is_a_warning_of_the_next_promotion() {
    for layout in [Layout::Terragrunt, Layout::Atmos] {
        let team = Team::new(layout, &["a?", "b?"], "a=1N");
        team.take("dev", "2.0.0", "a=10")
            .take("dev", "2.0.0", "b=10")
            .land("promote vpc --to staging")
            .says("loses its value for a")
            .says("does not set the new b");
    }
}

#[test]
fn a_rollback_renames_the_input_of_a_stack_that_was_added_on_the_newer_version() {
    for layout in LAYOUTS {
        let team = Team::new(layout, &["a? keep?", "b? keep?"], "a=1N keep=1");
        team.take("dev", "2.0.0", "b=10 keep=2");
        let file = team.file("dev").replace("dev/", "eu/dev/");
        let file = file.replace("stacks/eu/dev/a", "stacks/dev/b");
        let text = |version, inputs| team.text(version, inputs).replace("../", "../../");
        team.project
            .write(&file, text("2.0.0", "b=55 keep=2"))
            .commit("Region");
        team.land("rollback vpc --stage dev");
        assert_eq!(team.project.read(&file), text("1.0.0", "a=55 keep=2"));
    }
}

#[test]
fn a_rollback_names_an_input_that_was_tidied_away_since() {
    let team = Team::new(Layout::Atmos, &["old? keep?", "keep?"], "old=1 keep=1");
    team.take("dev", "2.0.0", "old=1 keep=1")
        .take("dev", "2.0.0", "keep=1")
        .land("rollback vpc --stage dev")
        .says("were not put back: old");
}

#[test]
fn a_rollback_keeps_both_values_of_a_stack_that_sets_both_names() {
    let team = Team::new(Layout::Atmos, &["a?", "b?"], "a=1N");
    team.take("dev", "2.0.0", "b=10")
        .take("dev", "2.0.0", "a=3 b=55")
        .land("rollback vpc --stage dev")
        .says("were not put back: a");
    team.has("dev", "1.0.0", "a=3 b=55");
}

#[test]
fn an_override_file_takes_the_place_of_a_reference_to_an_output() {
    let team = Team::new(Layout::Roots, &["id!", "vpc_id!"], "");
    team.project
        .write("dev/out.tf", "output \"a\" { value = module.vpc.id }\n")
        .write(
            "dev/override.tf",
            "output \"a\" { value = module.vpc.vpc_id }\n",
        );
    team.land("promote vpc@2.0.0 --to dev");
}

#[test]
fn taking_a_dropped_input_out_of_a_catalog_warns_of_the_stages_that_still_read_it() {
    let team = with_catalog();
    inheriting(&team, "stacks/dev/a.yaml", "2.0.0", "x=1");
    team.project
        .replace("stacks/catalog/vpc.yaml", "a: 7", "")
        .vend("check --base HEAD")
        .says("prod/a stays on its version, which reads the input `a`");
}
