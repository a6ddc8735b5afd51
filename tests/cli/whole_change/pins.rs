//! A move edits only the files of its stage.

use super::{Layout, STAGES, Team};
use crate::support::Dir;

const CATALOG: &str =
    "components: {terraform: {vpc: {metadata: {name: vpc, component: vpc/1.0.0}}}}\n";

/// Two regions in each stage. `imports` has `STAGE` for the stage's name.
fn regions(imports: &str) -> Team {
    let team = Team::new(Layout::Atmos, &["", ""], "");
    team.project.write("stacks/catalog/vpc.yaml", CATALOG);
    for stage in STAGES {
        team.project.write(
            &format!("stacks/{stage}/_defaults.yaml"),
            format!("vars: {{stage: {stage}}}\n"),
        );
        for region in ["a", "b"] {
            team.project.write(
                &format!("stacks/{stage}/{region}.yaml"),
                format!("import: [{}]\n", imports.replace("STAGE", stage)),
            );
        }
    }
    team.project.commit("Regions");
    team
}

fn changed_stacks(project: &Dir) -> String {
    project
        .git("diff --name-only HEAD^ HEAD -- stacks live")
        .replace('\n', " ")
}

#[test]
fn a_new_pin_goes_into_the_stages_defaults_only_where_that_moves_the_right_instances() {
    for (imports, selector, expected) in [
        (
            "catalog/vpc, STAGE/_defaults",
            "",
            "stacks/dev/_defaults.yaml",
        ),
        (
            "catalog/vpc, STAGE/_defaults",
            "--stack dev/a",
            "stacks/dev/a.yaml",
        ),
        (
            "STAGE/_defaults, catalog/vpc",
            "",
            "stacks/dev/a.yaml stacks/dev/b.yaml",
        ),
    ] {
        let team = regions(imports);
        team.land(&format!("promote vpc@2.0.0 --to dev {selector}"));
        assert_eq!(changed_stacks(&team.project), expected);
    }
}

#[test]
fn a_new_region_inherits_its_stages_version_or_is_reported() {
    let team = regions("catalog/vpc, STAGE/_defaults");
    team.project.take(&STAGES, &["2.0.0"]).commit("Move");
    team.project
        .write(
            "stacks/prod/c.yaml",
            team.project.read("stacks/prod/a.yaml"),
        )
        .vend("check --base HEAD")
        .ok()
        .omits("stale-default");
    assert_eq!(team.project.on("prod"), "2.0.0 2.0.0 2.0.0");
    team.project
        .write("stacks/prod/c.yaml", "import: [catalog/vpc]\n")
        .vend("check --base HEAD")
        .says("warning[stale-default]");
}

#[test]
fn a_terragrunt_override_keeps_the_shared_base_address() {
    let project = Dir::project();
    project.modules(&["v1.0.0", "v1.1.0"]);
    let common = "locals {\n  base = \"git::https://github.com/acme/modules//vpc\"\n}\nterraform \
                  {\n  source = \"${local.base}?ref=v1.0.0\"\n}\n";
    project.write("live/_envcommon/vpc.hcl", common);
    for stage in STAGES {
        project.write(
            &format!("live/{stage}/vpc/terragrunt.hcl"),
            "include \"common\" {\n  path = \"../../_envcommon/vpc.hcl\"\n}\n",
        );
    }
    project
        .commit("Start")
        .take(&STAGES[..2], &["v1.1.0"])
        .commit("Move")
        .take(&["prod"], &["v1.1.0"])
        .commit("Move");
    assert_eq!(changed_stacks(&project), "live/prod/vpc/terragrunt.hcl");
    assert_eq!(
        project.read("live/prod/vpc/terragrunt.hcl"),
        "include \"common\" {\n  path   = \"../../_envcommon/vpc.hcl\"\n  expose = \
         true\n}\n\nterraform {\n  source = \"${include.common.locals.base}?ref=v1.1.0\"\n}\n"
    );
}

#[test]
fn promotions_of_two_adopted_components_merge() {
    let project = Dir::project();
    project.write(
        "stacks/catalog/all.yaml",
        "components: {terraform: {app: {}, dns: {}}}\n",
    );
    for stage in STAGES {
        project.write(&format!("stacks/{stage}/a.yaml"), "import: [catalog/all]\n");
    }
    let edit = |text| {
        project
            .write("components/terraform/app/main.tf", text)
            .write("components/terraform/dns/main.tf", text)
    };
    edit("# one\n").commit("Start").vend("adopt --all").ok();
    project.commit("Adopt");
    edit("# two\n").commit("Edit").git("branch other");
    for (branch, component) in [("other", "dns"), ("main", "app")] {
        project.git(&format!("switch -q {branch}"));
        project.vend(&format!("pull {component}@1.1.0")).ok();
        project.vend(&format!("promote {component} --to dev")).ok();
        project.commit("Promote");
    }
    project.git("merge -q --no-edit other");
    project.vend("check").ok();
}
