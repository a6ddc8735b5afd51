//! `init` is right, or says that it is unsure.

use super::{MODULE, root};
use crate::fixtures::{ATMOS, S3, manifest};
use crate::support::{Dir, Run};

/// Runs `init` on a root in each folder.
fn init(folders: &[&str]) -> (Dir, Run) {
    let project = Dir::project();
    for folder in folders {
        project.write(
            &format!("{folder}/main.tf"),
            root(folder, &format!("{MODULE}?ref=v1.0.0")),
        );
    }
    let run = project.vend("init").ok();
    (project, run)
}

fn placed(project: &Dir) -> String {
    let place = |row: &serde_json::Value| {
        format!(
            "{}={}",
            row["stack"].as_str().unwrap().rsplit('/').next().unwrap(),
            row["stage"].as_str().unwrap_or("-")
        )
    };
    project
        .instances()
        .iter()
        .map(place)
        .collect::<Vec<_>>()
        .join(" ")
}

#[test]
fn the_most_specific_name_decides_and_init_says_where_it_had_to_choose() {
    let (project, run) = init(&[
        "aws/core-development/net",
        "aws/core-production/net",
        "aws/data-production/shop-dev",
        "aws/data-production/shop-prod",
        "aws/mail-production/dev",
        "aws/mail-production/iam",
    ]);
    assert_eq!(
        placed(&project),
        "net=dev net=prod shop-dev=dev shop-prod=prod dev=dev iam=prod"
    );
    run.says("unsure of the stage")
        .says("aws/data-production/shop-dev is in dev");
}

#[test]
fn a_stage_word_that_may_describe_something_else_is_a_guess() {
    let (_, run) = init(&["tf/backup-staging", "tf/backup-prod", "tf/dev-desktops"]);
    run.says("unsure of the stage of 1 stack")
        .says("tf/dev-desktops is in dev");
}

/// Writes a root that declares the variables, and calls a module.
fn root_with(project: &Dir, folder: &str, variables: &[&str]) {
    let declare = |name| format!("variable \"{name}\" {{}}\n");
    let declared: String = variables.iter().map(declare).collect();
    let code = root(folder, &format!("{MODULE}?ref=v1.0.0")) + &declared;
    project.write(&format!("{folder}/main.tf"), code);
}

#[test]
fn a_var_file_that_is_named_after_an_inner_root_makes_no_stack_of_the_outer_root() {
    let project = Dir::project();
    root_with(&project, "app", &["project", "size"]);
    root_with(&project, "app/db", &["project", "tier"]);
    for stage in ["dev", "prod"] {
        project
            .write(
                &format!("app/env/{stage}.tfvars"),
                "project = 1\nsize = 1\n",
            )
            .write(
                &format!("app/env/{stage}-db.tfvars"),
                "project = 1\ntier = 1\n",
            );
    }
    project.vend("init").ok();
    assert_eq!(
        placed(&project),
        "db:dev=dev db:prod=prod app:dev=dev app:prod=prod"
    );

    // A leftover variable alone does not give a file away.
    project.write("app/env/prod-db.tfvars", "project = 1\nsize = 1\nold = 1\n");
    assert!(placed(&project).contains("app:prod-db=prod"));
}

#[test]
fn a_root_with_its_own_var_file_does_not_get_those_of_a_neighbour() {
    let project = Dir::project();
    root_with(&project, "forms", &["account"]);
    root_with(&project, "hub", &["account"]);
    for file in ["forms/vars/dev", "forms/vars/prod", "hub/vars/integration"] {
        project.write(&format!("{file}.tfvars"), "account = 1\n");
    }
    project.vend("init").ok().says("no stage for 1 stack: hub");
    assert_eq!(placed(&project), "forms:dev=dev forms:prod=prod hub=-");
}

#[test]
fn numbered_and_irregular_names_beside_a_stage_are_placed() {
    let (project, run) = init(&[
        "envs/dev01",
        "envs/dev02/db",
        "envs/mac-staging",
        "envs/prod",
        "envs/web-staging-1",
    ]);
    assert_eq!(
        placed(&project),
        "dev01=dev db=dev mac-staging=staging prod=prod web-staging-1=staging"
    );
    run.omits("warning");
}

#[test]
fn the_lines_for_a_root_in_no_stage_place_it() {
    let (project, run) = init(&["site/dev", "site/www"]);
    run.says("vend found no stage for 1 stack: site/www")
        .says("- {name: STAGE, stacks: [\"site/www\"]}")
        .says("Stages  dev\n");
    project.replace(
        "vend.yaml",
        "  - dev\n",
        "  - dev\n  - {name: prod, stacks: [\"site/www\"]}\n",
    );
    assert_eq!(placed(&project), "dev=dev www=prod");
}

#[test]
fn adoption_is_not_advised_where_nothing_could_be_promoted() {
    let project = Dir::project();
    project
        .write("shop/main.tf", root("shop", "../modules/web"))
        .write("modules/web/main.tf", "");
    project
        .vend("init")
        .ok()
        .says("none found")
        .omits("vend adopt");

    project
        .remove("vend.yaml")
        .replace("shop/main.tf", "~> 1.6", "~> 1.6.0")
        .write("shop/dev.tfvars", "")
        .write("shop/prod.tfvars", "");
    project
        .vend("init")
        .ok()
        .says("dev -> prod")
        .omits("vend adopt");
}

#[test]
fn var_files_belong_to_the_root_whose_variables_they_set() {
    let project = Dir::project();
    let code = |name: &str| {
        root(name, &format!("{MODULE}?ref=v1.0.0")) + &format!("variable \"{name}\" {{}}\n")
    };
    project
        .write("main.tf", code("top"))
        .write("tf/app/main.tf", code("size"))
        .write("tf/dns/main.tf", code("zone"));
    for stage in ["qa", "production"] {
        project.write(&format!("tf/values/{stage}.tfvars.json"), "{\"size\": 1}");
    }
    project.vend("init").ok().says("qa -> prod");
    assert_eq!(placed(&project), ".=- app:prod=prod app:qa=qa dns=-");
    project.vend("status").says("of 3 pins");
}

#[test]
fn the_var_files_in_other_roots_are_not_borrowed() {
    let project = Dir::project();
    for name in ["dms-dev", "dms-prod", "state"] {
        project
            .write(
                &format!("aws/{name}/main.tf"),
                root(name, "../../modules/a") + "variable \"tags\" {}\n",
            )
            .write(&format!("aws/{name}/terraform.tfvars"), "tags = {}\n");
    }
    project.write("modules/a/main.tf", "").vend("init").ok();
    assert_eq!(placed(&project), "dms-dev=dev dms-prod=prod state=-");
}

#[test]
fn a_command_that_could_read_no_stack_fails() {
    let project = Dir::project();
    project
        .write("envs/dev/main.tf", "module \"a\" {\n")
        .commit("Start");
    for line in [
        "init",
        "adopt --all",
        "promote --all --to dev",
        "prune",
        "report",
    ] {
        project.refuses(line, "envs/dev/main.tf");
    }
}

#[test]
fn one_unreachable_source_does_not_stop_the_adoption_of_the_others() {
    let project = Dir::project();
    project.modules(&["v1.0.0"]);
    let source = |name: &str, owner: &str| {
        format!(
            "component: {name}, source: 'git::https://github.com/{owner}/modules//{name}?ref={{{{.Version}}}}', \
             version: v1.0.0, targets: [components/terraform/{name}], retry: {{max_attempts: 1}}"
        )
    };
    project
        .write("atmos.yaml", ATMOS)
        .write(
            "vendor.yaml",
            manifest(&[&source("vpc", "acme"), &source("db", "gone")]),
        )
        .write(
            "stacks/dev/a.yaml",
            format!("{S3}components: {{terraform: {{vpc: {{}}, db: {{}}}}}}\n"),
        );
    project
        .vend("adopt --all")
        .ok()
        .says("db is not adopted")
        .says("Adopted vpc as v1.0.0");
    project.vend("adopt db").exits(1);
}
