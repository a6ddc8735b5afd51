//! Vendored nested modules and patches, with real Terraform and OpenTofu.

use std::time::Duration;

use crate::programs::tool;
use crate::support::Dir;
use crate::support::registry::Registry;

/// A module with one resource, whose output also has those of the modules that it calls.
fn module(name: &str, calls: &str, outputs: &str) -> String {
    format!(
        "{calls}resource \"terraform_data\" \"a\" {{\n  input = \"{name}\"\n}}\noutput \"o\" {{\n  value = \"${{terraform_data.a.output}}{outputs}\"\n}}\n"
    )
}

/// `vpc` calls the registry's `subnets`, a subfolder of `routes` in git, and the registry's `label`
/// in turn. It also calls into `map`, which is vendored beside it.
fn deployed(program: &str) -> (Dir, Dir, Registry) {
    let project = Dir::project().with("CHECKPOINT_DISABLE", 1);
    let registry = Registry::start(&project, Duration::ZERO);
    registry.publish("label", "0.25.0", &[("main.tf", &module("label", "", ""))]);
    let routes = module(
        "routes",
        &registry.call("label", "0.25.0"),
        " ${module.label.o}",
    );
    registry.publish("routes", "1.0.0", &[("modules/a/main.tf", &routes)]);
    let subnets = module(
        "subnets",
        &registry.git_call("routes", "//modules/a?ref=main"),
        " ${module.routes.o}",
    );
    registry.publish("subnets", "2.1.0", &[("main.tf", &subnets)]);
    registry.publish(
        "map",
        "1.0.0",
        &[(
            "roles/main.tf",
            &module("roles", &registry.call("label", "~> 0.25"), ""),
        )],
    );
    let calls =
        registry.call("subnets", "~> 2.0") + "module \"roles\" {\n  source = \"../map/roles\"\n}\n";
    registry.publish(
        "vpc",
        "1.0.0",
        &[(
            "main.tf",
            &module("vpc", &calls, " ${module.subnets.o} ${module.roles.o}"),
        )],
    );
    let vpc = registry.source("vpc", "1.0.0").replace("vpc/{{", "vpc-{{");
    let map = registry
        .source("map", "1.0.0")
        .replace("map/{{.Version}}", "map");
    project.write(
        "vendor.yaml",
        format!("spec:\n  sources:\n    - {{{vpc}}}\n    - {{{map}}}\n"),
    );
    project
        .write(".gitignore", ".terraform/\n*.tfstate*\n")
        .write("vend.yaml", "nested_modules: remote\n");
    project.write(
        "dev/main.tf",
        "module \"vpc\" {\n  source = \"../components/terraform/vpc-1.0.0\"\n}\noutput \"o\" {\n  \
         value = module.vpc.o\n}\n",
    );
    project.vend("pull").ok();
    let root = project.beside("project/dev");
    root.run(tool(program), "init").ok();
    root.run(tool(program), "apply -auto-approve")
        .ok()
        .says("vpc subnets routes label roles");
    project.commit("Deploy");
    (project, root, registry)
}

#[test]
fn a_deployed_tree_plans_no_changes_once_it_is_vendored_and_needs_no_source() {
    for program in ["terraform", "tofu"] {
        let (project, root, registry) = deployed(program);
        project
            .write("vend.yaml", "nested_modules: vendor\n")
            .vend("pull")
            .ok()
            .omits("warning");
        project
            .commit("Vendor nested modules")
            .vend("check --base HEAD^")
            .ok()
            .omits("floating-call");
        // Neither upstream nor the shared folder has a say any more.
        registry.publish(
            "routes",
            "1.1.0",
            &[("modules/a/main.tf", &module("other", "", ""))],
        );
        project.remove("components/terraform/map");
        registry.server.take_log();
        root.run(tool(program), "init").ok();
        root.run(tool(program), "plan -detailed-exitcode").ok();
        root.remove(".terraform")
            .run(tool(program), "init -upgrade")
            .ok()
            .omits("Downloading");
        root.run(tool(program), "plan -detailed-exitcode").ok();
        assert_eq!(registry.server.take_log().len(), 0);
        root.run(
            tool(program),
            "fmt -check ../components/terraform/vpc-1.0.0",
        )
        .ok();
    }
}

#[test]
fn a_twin_runs_its_patch_on_the_same_tree() {
    let (project, root, registry) = deployed("terraform");
    let project = project.with("VEND_TERRAFORM", tool("terraform").display());
    project
        .write("vend.yaml", "nested_modules: vendor\n")
        .vend("pull")
        .ok();
    registry.publish(
        "routes",
        "1.1.0",
        &[("modules/a/main.tf", &module("other", "", ""))],
    );
    project.replace(
        "components/terraform/vpc-1.0.0/main.tf",
        "input = \"vpc\"",
        "input = \"fixed\"",
    );
    project.vend("patch vpc --reason Fix").ok();
    project
        .vend("promote vpc --to dev --plan")
        .ok()
        .says("1.0.0+p1")
        .says("0       1       0        0");
    root.run(tool("terraform"), "init").ok();
    root.run(tool("terraform"), "apply -auto-approve")
        .ok()
        .says("fixed subnets routes label roles");
}

#[test]
fn terragrunt_takes_the_copies_into_its_cache() {
    let project = Dir::project()
        .with("CHECKPOINT_DISABLE", 1)
        .with("TG_TF_PATH", tool("terraform").display());
    project.write("modules/disk/main.tf", module("disk", "", ""));
    project.write(
        "modules/web/main.tf",
        module(
            "web",
            "module \"disk\" {\n  source = \"../disk\"\n}\n",
            " ${module.disk.o}",
        ),
    );
    project.write(
        "dev/web/terragrunt.hcl",
        "terraform {\n  source = \"../../modules//web\"\n}\n",
    );
    project.vend("adopt web").ok();
    project.write("modules/disk/main.tf", module("edited", "", ""));
    project.replace("dev/web/terragrunt.hcl", "modules//web", "modules/web");
    project
        .beside("project/dev/web")
        .run(tool("terragrunt"), "apply -auto-approve")
        .ok()
        .says("web disk");
}

#[test]
fn a_receipt_names_the_commit_that_terraform_fetched() {
    let project = Dir::project().with("CHECKPOINT_DISABLE", 1);
    let registry = Registry::start(&project, Duration::ZERO);
    registry.publish("label", "1.0.0", &[("main.tf", "# one\n")]);
    project
        .write(".gitignore", ".terraform/\n")
        .write("dev/main.tf", registry.git_call("label", "?ref=1.0.0"))
        .vend("pull")
        .ok();
    let moved = registry
        .publish("label", "1.0.0", &[("main.tf", "# two\n")])
        .git("rev-parse HEAD");
    project
        .commit("Lock")
        .beside("project/dev")
        .run(tool("terraform"), "init")
        .ok();
    let receipts = project
        .vend("applied --stack dev --format json")
        .ok()
        .says("not the commit that is locked")
        .json();
    assert_eq!(receipts["receipts"][0]["digest"], moved);
}
