//! The example repositories, with real Terraform, OpenTofu and Terragrunt.

use crate::programs::tool;
use crate::support::Dir;

fn example(name: &str) -> Dir {
    let project = Dir::project().with("CHECKPOINT_DISABLE", 1);
    project
        .run(
            "cp",
            &format!("-r \"{}/examples/{name}/.\" .", env!("CARGO_MANIFEST_DIR")),
        )
        .ok();
    let upstream = project.repository("modules");
    for version in ["v1.0.0", "v1.1.0"] {
        upstream
            .write(
                "vpc/main.tf",
                format!(
                    "variable \"name\" {{}}\noutput \"name\" {{\n  value = \"{version}\"\n}}\n"
                ),
            )
            .write("units/vpc/terragrunt.hcl", "terraform {\n  source = \"git::https://git.example.com/acme/modules.git//vpc?ref=${values.version}\"\n}\n")
.release(version);
    }
    project.git(&format!(
        "config --global url.file://{}.insteadOf https://git.example.com/acme/modules.git",
        upstream.path.display()
    ));
    project
        .commit("Start")
        .vend("promote vpc@v1.1.0 --to dev")
        .ok();
    project.commit("Promote").vend("check --base HEAD^").ok();
    project
}

/// Whether each stage's copy of the module, once `install` has run there, is the promoted version.
fn promoted(project: &Dir, stage_dir: &str, install: impl Fn(&Dir)) -> [bool; 3] {
    ["dev", "staging", "prod"].map(|stage| {
        let root = project.beside(&format!("project/{}", stage_dir.replace("STAGE", stage)));
        install(&root);
        let installed = root
            .tree("")
            .into_iter()
            .find(|(name, _)| name.starts_with(".terra") && name.ends_with("vpc/main.tf"));
        crate::support::text(installed.unwrap().1).contains("v1.1.0")
    })
}

#[test]
fn terraform_and_opentofu_install_the_promoted_version_in_that_stage_alone() {
    for program in ["terraform", "tofu"] {
        let project = example("plain");
        project.vend("adopt app").ok();
        assert_eq!(
            promoted(&project, "stages/STAGE", |root| _ = root
                .run(tool(program), "init")
                .ok()
                .says("modules/app-1.0.0")),
            [true, false, false]
        );
    }
}

#[test]
fn terragrunt_does_too() {
    let project = example("terragrunt").with("TG_TF_PATH", tool("tofu").display());
    assert_eq!(
        promoted(&project, "live/STAGE/vpc", |unit| _ =
            unit.run(tool("terragrunt"), "init --non-interactive").ok()),
        [true, false, false]
    );
}

#[test]
fn terragrunt_generates_the_promoted_version_from_a_stack_file() {
    let project = example("terragrunt-stacks").with("TG_TF_PATH", tool("tofu").display());
    let install = |stack: &Dir| {
        stack
            .run(tool("terragrunt"), "stack generate --non-interactive")
            .ok();
        stack
            .run(
                tool("terragrunt"),
                "init --non-interactive --working-dir .terragrunt-stack/vpc",
            )
            .ok();
    };
    assert_eq!(
        promoted(&project, "live/STAGE", install),
        [true, false, false]
    );
    project.vend("status").ok().says("3 of 3 pins");
}

/// Whether the one root installs the promoted version with each stage's var file.
fn promoted_by_var_file(project: &Dir, program: &str) -> [bool; 3] {
    ["dev", "staging", "prod"].map(|stage| {
        let root = project.beside("project/app");
        root.run(tool(program), &format!("init -var-file=env/{stage}.tfvars"))
            .ok();
        let installed = root.read(".terraform/modules/vpc/vpc/main.tf");
        root.remove(".terraform");
        installed.contains("v1.1.0")
    })
}

#[test]
fn terraform_takes_the_version_from_the_stages_var_file() {
    assert_eq!(
        promoted_by_var_file(&example("tfvars"), "terraform"),
        [true, false, false]
    );
}

#[test]
fn each_program_accepts_the_variable_that_adopt_writes() {
    for program in ["terraform", "tofu"] {
        let project = example("tfvars");
        project
            .write("vend.yaml", format!("terraform: {program}\n"))
            .write("app/main.tf", "module \"vpc\" {\n  source = \"git::https://git.example.com/acme/modules.git//vpc?ref=v1.0.0\"\n  name = \"a\"\n}\n");
        for stage in ["dev", "staging", "prod"] {
            project.write(&format!("app/env/{stage}.tfvars"), "");
        }
        project.vend("adopt vpc").ok();
        project.vend("promote vpc@v1.1.0 --to dev").ok();
        assert_eq!(
            promoted_by_var_file(&project, program),
            [true, false, false]
        );
        project
            .with("VEND_TERRAFORM", tool(program).display())
            .vend("plan vpc --stage staging --allow-empty-state")
            .ok()
            .says("app:staging");
    }
}
