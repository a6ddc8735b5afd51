//! Plans, `moved` and releases, with real Terraform and real OpenTofu.

use crate::programs::tool;
use crate::support::{Dir, Run};

fn with_each_program(test: impl Fn(&Dir, &dyn Fn(&Dir, &str) -> Run)) {
    for program in ["terraform", "tofu"] {
        let project = Dir::project()
            .with("VEND_TERRAFORM", tool(program).display())
            .with("CHECKPOINT_DISABLE", 1);
        test(&project, &|dir, line| dir.run(tool(program), line));
    }
}

fn module(name: &str, trigger: u32) -> String {
    format!(
        "variable \"secret\" {{\n  default = \"\"\n  sensitive = true\n}}\nresource \
         \"terraform_data\" \"{name}\" {{\n  input = var.secret\n  triggers_replace = \
         {trigger}\n}}\n"
    )
}

/// A module repository at v1.0.0, and the project's dev root applied on it.
fn deployed(project: &Dir, terraform: &dyn Fn(&Dir, &str) -> Run) -> (Dir, Dir) {
    let upstream = project.repository("modules");
    upstream
        .write("vpc/main.tf", module("vpc", 1))
        .write("vpc/a.tftest.hcl", "run \"a\" {\n  command = plan\n}\n")
        .release("v1.0.0");
    project.write(".gitignore", ".terraform/\n*.tfstate*\n");
    project.write(
        "dev/main.tf",
        format!(
            "module \"vpc\" {{\n  source = \"git::file://{}//vpc?ref=v1.0.0\"\n  secret = \
             \"hunter2\"\n}}\n",
            upstream.path.display()
        ),
    );
    let root = project.beside("project/dev");
    for line in ["init", "apply -auto-approve"] {
        terraform(&root, line).ok();
    }
    (upstream, root)
}

#[test]
fn a_patch_that_forces_a_replacement_is_stopped_twice() {
    with_each_program(|project, terraform| {
        let (upstream, _) = deployed(project, terraform);
        upstream
            .write("vpc/main.tf", module("vpc", 2))
            .write("CHANGELOG.md", "## 1.0.1\n\nSmall.\n")
            .commit("Small fix");
        upstream
            .vend("release check vpc@1.0.1")
            .ok()
            .says("Small fix");
        upstream
            .vend("release check vpc@1.0.1 --consumer ../project")
            .exits(1)
            .says("understates a major change")
            .says("replaces module.vpc.terraform_data.vpc")
            .says("Migration");

        upstream.git("tag v1.0.1");
        let before = project.tree("");
        project
            .vend("plan vpc --stage dev --expect-no-changes")
            .ok();
        project
            .vend("plan vpc@v1.0.1 --all-stages -v")
            .exits(1)
            .says("would replace or delete")
            .omits("hunter2");
        project
            .vend("plan vpc@v1.0.1 --all-stages --shard 2/2")
            .ok();
        project
            .vend("promote vpc@v1.0.1 --to dev --plan")
            .exits(1)
            .says("replaces module.vpc.terraform_data.vpc");
        assert!(before == project.tree(""));
        project
            .write("vend.yaml", "stages: [{name: dev, plan: true}]")
            .vend("promote vpc@v1.0.1 --to dev")
            .exits(1)
            .says("would replace or delete");
        project
            .vend("promote vpc@v1.0.1 --to dev --allow-destroy --reason agreed")
            .ok();
        project
            .vend("history --format json")
            .says("dev replaces module.vpc.terraform_data.vpc")
            .says("agreed");
        project
            .vend("plan vpc --stage dev --expect-no-changes")
            .exits(1)
            .says("has changes");
    });
}

#[test]
fn a_rollback_across_a_moved_block_destroys_nothing_only_with_its_reverse_blocks() {
    with_each_program(|project, terraform| {
        let (upstream, root) = deployed(project, terraform);
        upstream
            .write(
                "vpc/main.tf",
                module("main", 1)
                    + "moved {\n  from = terraform_data.vpc\n  to = terraform_data.main\n}\n",
            )
            .release("v1.0.1");
        project.vend("promote vpc@v1.0.1 --to dev --plan").ok();
        for line in ["init", "apply -auto-approve"] {
            terraform(&root, line).ok();
        }
        project
            .vend("rollback vpc --stage dev --plan")
            .ok()
            .omits("deletes");
        project
            .remove("dev/vend_rollback_vpc.tf")
            .vend("plan vpc --stage dev --expect-no-changes")
            .exits(1)
            .says("deletes module.vpc.terraform_data.main");
    });
}

#[test]
fn a_root_wrapped_in_a_module_plans_no_destroy_after_moved() {
    with_each_program(|project, terraform| {
        let code = |meta: &str, value: &str| {
            format!(
                "resource \"terraform_data\" \"one\" {{}}\nresource \"terraform_data\" \"many\" \
                 {{\n  {meta}\n  input = {value}\n}}\n"
            )
        };
        project.write("main.tf", code("count = 2", "[\"a\", \"b\"][count.index]"));
        for line in ["init", "apply -auto-approve"] {
            terraform(project, line).ok();
        }
        project
            .write(
                "inner/main.tf",
                code("for_each = toset([\"a\", \"b\"])", "each.key"),
            )
            .write("main.tf", "module \"all\" {\n  source = \"./inner\"\n}\n");
        for line in ["init", "plan -out=plan"] {
            terraform(project, line).ok();
        }
        project
            .write(
                "plan.json",
                terraform(project, "show -json plan").ok().stdout,
            )
            .vend("moved plan.json --output moved.tf")
            .ok();
        terraform(project, "plan -no-color")
            .ok()
            .says("0 to add, 0 to change, 0 to destroy");
    });
}

#[test]
fn an_atmos_instance_is_planned_in_its_workspace_with_its_variables() {
    with_each_program(|project, terraform| {
        let states = project.beside("states");
        let dir = states.path.display();
        project
            .write("components/terraform/vpc/1/main.tf", module("vpc", 1))
            .write("components/terraform/vpc/2/main.tf", module("vpc", 2));
        for stage in ["dev", "prod"] {
            project.write(
                &format!("stacks/{stage}.yaml"),
                format!(
                    "terraform: {{backend_type: local, backend: {{local: {{workspace_dir: \
                     {dir}}}}}}}\ncomponents: {{terraform: {{vpc: {{vars: {{secret: s}}, \
                     metadata: {{component: vpc/1}}}}}}}}"
                ),
            );
        }
        let applied = project.beside("applied");
        applied.write(
            "main.tf",
            module("vpc", 1)
                + &format!(
                    "terraform {{\n  backend \"local\" {{\n    workspace_dir = \"{dir}\"\n  \
                     }}\n}}\n"
                ),
        );
        for line in [
            "init",
            "workspace new dev-vpc",
            "apply -auto-approve -var secret=s",
        ] {
            terraform(&applied, line).ok();
        }
        let before = (
            states.tree(""),
            std::fs::read_dir(&states.path).unwrap().count(),
        );
        project
            .vend("plan vpc --stage dev --expect-no-changes")
            .ok();
        project
            .vend("plan vpc --all-stages")
            .exits(1)
            .says("vpc in dev would replace")
            .says("vpc in prod saw no state");
        assert!(
            before
                == (
                    states.tree(""),
                    std::fs::read_dir(&states.path).unwrap().count()
                )
        );
    });
}

#[test]
fn a_release_is_checked_signed_pushed_and_verified_by_pull() {
    let project = Dir::project()
        .with("VEND_TERRAFORM", tool("terraform").display())
        .with(
            "PATH",
            format!("{}:{}", std::env::var("PATH").unwrap(), tool("").display()),
        );
    let upstream = project.repository("modules");
    let origin = project.beside("origin");
    let keys = project.beside("keys");
    origin.git("init -q --bare");
    upstream
        .write("vpc/main.tf", module("vpc", 1))
        .release("vpc/v0.1.0")
        .git(&format!("remote add origin {}", origin.path.display()));
    upstream
        .write(
            "vpc/main.tf",
            module("other", 1) + "variable \"extra\" {\n  default = 1\n}\n",
        )
        .write("vpc/a.tftest.hcl", "run \"a\" {}\n");
    let failing = upstream
        .vend("release check vpc@0.1.2")
        .exits(1)
        .says("not clean")
        .says("does not follow vpc/v0.1.0")
        .says("understates");
    failing
        .says("no entry for 0.1.2")
        .says("a test applies")
        .says("never pushed");

    upstream
        .write(
            "vpc/CHANGELOG.md",
            "# Changes\n## [0.2.0]\nRenamed.\n### Migration\nMove it.\n",
        )
        .commit("Rename")
        .git("push -q --tags origin main");
    upstream
        .vend("release tag vpc@0.2.0 --allow-apply")
        .exits(1)
        .says("cannot be signed");
    keys.run(tool("ssh-keygen"), "-q -t ed25519 -N \"\" -f key")
        .ok();
    let signers = format!("tester@example.invalid {}", keys.read("key.pub"));
    let dir = keys.write("allowed", &signers).path.display();
    for setting in &[
        "gpg.format ssh".to_owned(),
        format!("user.signingkey {dir}/key"),
        format!("gpg.ssh.allowedSignersFile {dir}/allowed"),
    ] {
        upstream.git(&format!("config {setting}"));
    }
    let push = "release tag vpc@0.2.0 --allow-apply --push";
    upstream.git("tag -s -m \"By hand\" vpc/v0.2.0");
    upstream
        .vend(push)
        .exits(1)
        .says("exists already")
        .says("the remote does not have the tag");
    for line in [
        "tag -d vpc/v0.2.0",
        "tag -a -m Private other",
        "config push.followTags true",
    ] {
        upstream.git(line);
    }
    upstream.write(
        ".git/hooks/pre-push",
        "#!/bin/sh\nkill -9 $(cat ../vend.pid)\nexit 1\n",
    );
    upstream.run("chmod", "+x .git/hooks/pre-push").ok();
    let script = format!("echo $$ >../vend.pid; exec \"$0\" {push}");
    let killed = upstream
        .command("sh")
        .args(["-c", &script, env!("CARGO_BIN_EXE_vend")])
        .output()
        .unwrap();
    assert_eq!(
        (killed.status.code(), origin.git("tag").as_str()),
        (None, "vpc/v0.1.0")
    );
    let signed = upstream
        .remove(".git/hooks/pre-push")
        .git("rev-parse vpc/v0.2.0");
    upstream.git("commit -q --allow-empty -m Later");
    upstream.vend(push).exits(1).says("exists already");
    upstream.git("reset -q --hard HEAD^");
    upstream
        .vend(push)
        .ok()
        .says("an earlier run signed")
        .says("a major release")
        .says("Move it.")
        .says("no test sets these changed inputs: extra");
    assert_eq!(origin.git("rev-parse vpc/v0.2.0"), signed);
    assert_eq!(origin.git("tag"), "vpc/v0.1.0\nvpc/v0.2.0");
    upstream.vend(push).exits(1).says("exists already");
    // A release that was withdrawn stays so.
    origin.git("tag -d vpc/v0.2.0");
    upstream.vend(push).exits(1).says("exists already");
    upstream.git("push -q --no-follow-tags origin vpc/v0.2.0");

    origin.git("tag vpc/v9.0.0 vpc/v0.2.0");
    project.write(
        "vendor.yaml",
        format!(
            "spec: {{sources: [{{component: vpc, source: 'git::{}//vpc?ref=vpc/{{{{.Version}}}}', \
             version: v0.2.0, targets: ['out/{{{{.Version}}}}']}}]}}",
            origin.path.display()
        ),
    );
    project
        .write(
            "vend.yaml",
            "signatures: [{source: '**/origin', allowed_signers: signers}]",
        )
        .write("signers", "")
        .vend("pull")
        .exits(1)
        .says("valid signature");
    project.write("signers", &signers).vend("pull").ok();
    for version in &["v0.1.0", "v9.0.0"] {
        project
            .vend(&format!("pull vpc@{version}"))
            .exits(1)
            .says("valid signature");
    }
}

#[test]
fn a_terragrunt_unit_is_planned_through_terragrunt() {
    let path = format!("{}:{}", tool("").display(), std::env::var("PATH").unwrap());
    let project = Dir::project()
        .with("PATH", path)
        .with("VEND_TERRAFORM", "tofu")
        .with("TG_TF_PATH", "tofu");
    let upstream = project.repository("modules");
    let states = project.beside("states");
    let backend = "terraform {\n  backend \"local\" {}\n}\n";
    upstream
        .write("vpc/main.tf", module("vpc", 1) + backend)
        .release("v1.0.0");
    upstream
        .write("vpc/main.tf", module("vpc", 2) + backend)
        .release("v1.0.1");
    project.write(
        "dev/vpc/terragrunt.hcl",
        format!(
            "locals {{\n  top = get_repo_root()\n}}\nterraform {{\n  source = \"git::file://{}//vpc?ref=v1.0.0\"\n}}\nremote_state {{\n  backend = \"local\"\n  config = {{ path = \"{}/dev.tfstate\" }}\n}}\n",
            upstream.path.display(),
            states.path.display()
        ),
    );
    project
        .beside("project/dev/vpc")
        .run(tool("terragrunt"), "apply -auto-approve --non-interactive")
        .ok();
    let before = (project.tree(""), states.tree(""));
    project
        .vend("plan vpc --stage dev --expect-no-changes")
        .ok();
    project
        .vend("plan vpc@v1.0.1 --stage dev")
        .exits(1)
        .says("replaces terraform_data.vpc");
    assert!(before == (project.tree(""), states.tree("")));
}

#[test]
fn a_deep_root_is_planned_in_its_selected_workspace_down_to_its_outputs() {
    let project = Dir::project()
        .with("VEND_TERRAFORM", tool("terraform").display())
        .with("CHECKPOINT_DISABLE", 1);
    let upstream = project.repository("modules");
    upstream
        .write(
            "vpc/main.tf",
            "module \"common\" {\n  source = \"../common\"\n}\n",
        )
        .write("common/main.tf", module("a", 1))
        .release("v1.0.0");
    let source = format!("git::file://{}//vpc?ref=v1.0.0", upstream.path.display());
    let root = project.beside("project/stages/dev/eu");
    root.write(
        "main.tf",
        format!(
            "module \"vpc\" {{\n  source = \"{source}\"\n}}\noutput \"o\" {{\n  value = 1\n}}\n"
        ),
    );
    for line in ["init", "workspace new live", "apply -auto-approve"] {
        root.run(tool("terraform"), line).ok();
    }
    let proof = "plan vpc --stage dev --expect-no-changes";
    project.vend(proof).ok();
    root.replace("main.tf", "value = 1", "value = 2");
    project.vend(proof).exits(1).says("outputs that change: 1");

    upstream
        .write("common/main.tf", module("b", 1))
        .commit("Rename");
    let run = upstream
        .vend("release check vpc@1.0.1 --consumer ../project")
        .exits(1);
    run.says("module.common.terraform_data.a is renamed")
        .says("deletes module.vpc.module.common.terraform_data.a");
    root.write("terraform.tfvars", "pw = \"hunter2\" x\n");
    project
        .vend(proof)
        .exits(1)
        .says("terraform.tfvars")
        .omits("hunter2");
}

#[test]
fn ctrl_c_lets_a_test_destroy_what_it_created() {
    let project = Dir::project().with("VEND_TERRAFORM", tool("terraform").display());
    let side = project.beside("side").path.display().to_string();
    let resource =
        |name: &str, rest: &str| format!("resource \"terraform_data\" \"{name}\" {{\n{rest}\n}}\n");
    let run = |when: &str, command: &str| {
        format!("provisioner \"local-exec\" {{\nwhen = {when}\ncommand = \"{command}\"\n}}\n")
    };
    let real = resource(
        "real",
        &(run("create", &format!("touch {side}/real"))
            + &run("destroy", &format!("sleep 4; rm {side}/real"))),
    );
    let slow = format!(
        "depends_on = [terraform_data.real]\n{}",
        run("create", &format!("touch {side}/started; sleep 5"))
    );
    project
        .write("vpc/main.tf", real + &resource("slow", &slow))
        .write("vpc/a.tftest.hcl", "run \"a\" {}\n")
        .commit("Start");
    let mut command = project.command(env!("CARGO_BIN_EXE_vend"));
    let command = command.args(["release", "check", "vpc@1.0.0", "--allow-apply"]);
    let child = command
        .stderr(std::process::Stdio::piped())
        .spawn()
        .unwrap();
    crate::support::wait_until("the test applies", || {
        project.beside("side").list("") == "real started"
    });
    project
        .run("sh", &format!("-c \"kill -INT {}\"", child.id()))
        .ok();
    Run::new("release check", &child.wait_with_output().unwrap())
        .exits(130)
        .says("waiting for the tests to destroy");
    assert_eq!(project.beside("side").list(""), "started");
}

#[test]
fn a_release_is_planned_in_an_atmos_repository_that_vendors_it() {
    with_each_program(|project, terraform| {
        let upstream = project.repository("modules");
        upstream
            .write("vpc/main.tf", module("vpc", 1))
            .write("vpc/a.tftest.hcl", "run \"a\" {\n  command = plan\n}\n")
            .release("v1.0.0");
        let states = project.beside("states").path;
        let backend = format!(
            "terraform {{\n  backend \"local\" {{\n    workspace_dir = \"{}\"\n  }}\n}}\n",
            states.display()
        );
        let applied = project.beside("applied");
        applied.write("main.tf", module("vpc", 1) + &backend);
        for line in ["init", "workspace new dev", "apply -auto-approve"] {
            terraform(&applied, line).ok();
        }
        let source = format!("git::{}//vpc?ref=v1.0.0", upstream.path.display());
        project.write(
            "vendor.yaml",
            format!(
                "spec: {{sources: [{{source: '{source}', targets: [components/terraform/vpc]}}]}}"
            ),
        );
        project.write(
            "stacks/dev.yaml",
            format!(
                "terraform: {{backend_type: local, backend: {{local: {{workspace_dir: \
                 {}}}}}}}\ncomponents: {{terraform: {{vpc: {{}}}}}}",
                states.display()
            ),
        );
        project.vend("pull").ok();

        upstream
            .write("vpc/README.md", "")
            .commit("Explain it (#11)");
        upstream
            .remove("vpc/main.tf")
            .write("vpc/new.tf", module("vpc", 2))
            .commit("Small fix (#12)");
        upstream
            .write("vpc/CHANGELOG.md", "## 1.0.1\n\n- Docs, #11\n")
            .commit("Write the changelog");
        let run = upstream
            .vend("release check vpc@1.0.1 --consumer ../project --format json")
            .exits(1)
            .says("vpc in dev replaces terraform_data.vpc");
        let left_out = run.json()["unmentioned"].clone();
        assert!(
            left_out[0].as_str().unwrap().ends_with("Small fix (#12)") && left_out[1].is_null(),
            "{left_out}"
        );
        upstream
            .vend("release check vpc@1.0.1")
            .ok()
            .says("skip  consumers")
            .omits("ok    consumers");
    });
}

#[test]
fn a_declared_break_and_a_maintenance_release_pass() {
    with_each_program(|project, terraform| {
        let (upstream, _) = deployed(project, terraform);
        upstream.write("vpc/main.tf", module("vpc", 1) + "variable \"size\" {}\n");
        upstream.write(
            "vpc/a.tftest.hcl",
            "run \"a\" {\n  command = plan\n  variables {\n    size = 1\n  }\n}\n",
        );
        upstream
            .write("CHANGELOG.md", "## 2.0.0\n\n### Migration\n\nSet `size`.\n")
            .commit("Ask for a size");
        upstream
            .vend("release check vpc@1.1.0 --consumer ../project")
            .exits(1)
            .omits("skip  consumers");
        upstream
            .vend("release check vpc@2.0.0 --consumer ../project")
            .ok()
            .says("skip  consumers")
            .says("\"size\" is required");

        upstream
            .release("v2.0.0")
            .write("CHANGELOG.md", "## 1.0.1\n\nA fix.\n")
            .commit("Fix");
        upstream
            .vend("release check vpc@1.0.1")
            .exits(1)
            .says("understates");
        upstream.git("switch -qc maintenance v1.0.0");
        upstream
            .write("vpc/a.tftest.hcl", "run \"a\" {\n  command = plan\n}\n")
            .write("CHANGELOG.md", "## 1.0.1\n\nA fix.\n")
            .commit("Fix");
        upstream
            .vend("release check vpc@1.0.1 --consumer ../project")
            .ok();
        upstream
            .vend("release check vpc@1.0.2")
            .exits(1)
            .says("does not follow v1.0.0");
    });
}
