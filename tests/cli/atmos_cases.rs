//! Stacks as Atmos resolves them for a run, case by case.

use crate::support::{Dir, Server};

const PIN: &str = "net: {metadata: {component: net/v1.12.3}}";
const BASE: &str = "base: {metadata: {type: abstract, component: net/v2}}";

/// A stack `dev` with the given instances. `config` and `stack` are merged over the usual.
fn project(config: &str, stack: &str, instances: &str) -> Dir {
    let project = Dir::project();
    project.write(
        "atmos.d/base.yaml",
        "components: {terraform: {base_path: c, auto_generate_backend_file: true}}\nstacks: \
         {base_path: stacks, included_paths: ['**/*'], excluded_paths: ['lib/**']}\n",
    );
    project.write("atmos.yaml", format!("base_path: ./\n{config}"));
    project.write(
        "stacks/lib/backend.yaml",
        "terraform:\n  backend_type: s3\n  backend: {s3: {bucket: b, key: k}, gcs: {bucket: b}, \
         azurerm: {storage_account_name: a, container_name: c, key: ops}}\n",
    );
    let import = if stack.contains("import:") {
        ""
    } else {
        "import: [lib/backend]\n"
    };
    project.write(
        "stacks/dev.yaml",
        format!("{import}{stack}\ncomponents: {{terraform: {{{instances}}}}}\n"),
    );
    project
}

/// Stack, folder, workspace and state of the last instance whose name starts with `net`.
fn resolved(project: &Dir) -> String {
    let instances = project.instances();
    let net = instances
        .iter()
        .rfind(|instance| instance["instance"].as_str().unwrap().starts_with("net"))
        .unwrap_or_else(|| panic!("{}", project.vend("status").stderr));
    ["stack", "folder", "workspace", "state"]
        .map(|key| net[key].as_str().unwrap_or("?"))
        .join(" ")
}

#[test]
fn folders_workspaces_and_addresses() {
    let inherits = format!("{BASE}, net: {{metadata: {{inherits: [base]}}}}");
    let templates = "templates: {settings: {enabled: true}}";
    for (config, stack, instances, expected) in [
        ("", "", "net: {}", "dev net dev s3://b/net/dev/k"),
        (
            "",
            "",
            "net: {metadata: {component: net}}",
            "dev net dev s3://b/net/dev/k",
        ),
        (
            "",
            "",
            PIN,
            "dev net/v1.12.3 dev-net s3://b/net-v1.12.3/dev-net/k",
        ),
        (
            "",
            "",
            "net: {metadata: {component: net/v1, name: net}}",
            "dev net/v1 dev-net s3://b/net/dev-net/k",
        ),
        (
            "",
            "settings: {workspace_key_prefix: net}",
            PIN,
            "dev net/v1.12.3 dev-net s3://b/net-v1.12.3/dev-net/k",
        ),
        (
            "",
            "",
            "net: {metadata: {component: net/v1}, backend: {s3: {workspace_key_prefix: core/net}}}",
            "dev net/v1 dev-net s3://b/core/net/dev-net/k",
        ),
        (
            "components: {terraform: {workspace: {prefix_separator: /}}}",
            "",
            PIN,
            "dev net/v1.12.3 dev-net s3://b/net/v1.12.3/dev-net/k",
        ),
        (
            "",
            "",
            "net/edge: {metadata: {component: net/v2}}",
            "dev net/v2 dev-net-edge s3://b/net-v2/dev-net-edge/k",
        ),
        ("", "", &inherits, "dev net/v2 dev-net s3://b/net/dev-net/k"),
        (
            "",
            "",
            &format!("{BASE}, net: {{metadata: {{inherits: [base], component: net/v2}}}}"),
            "dev net/v2 dev-net s3://b/net-v2/dev-net/k",
        ),
        (
            "stacks: {inherit: {metadata: false}}",
            "",
            &inherits,
            "dev net dev s3://b/net/dev/k",
        ),
        (
            "",
            "",
            "base: {metadata: {type: abstract}}, net: {metadata: {inherits: [base]}}",
            "dev net dev s3://b/net/dev/k",
        ),
        (
            "",
            "",
            &format!(
                "a: {{metadata: {{component: net/v1}}}}, {BASE}, net: {{metadata: {{inherits: [a, \
                 base]}}}}"
            ),
            "dev net/v2 dev-net s3://b/net/dev-net/k",
        ),
        (
            "",
            "",
            "base: {metadata: {type: abstract, locked: true}}, net: {metadata: {inherits: [base]}}",
            "dev net dev s3://b/net/dev/k",
        ),
        (
            "",
            "",
            "core: {}, mid: {component: core}, net: {component: mid}",
            "dev core dev-net s3://b/core/dev-net/k",
        ),
        (
            "",
            "",
            "net: {component: folder}",
            "dev net dev s3://b/net/dev/k",
        ),
        (
            templates,
            "vars: {rel: v3}",
            "net: {metadata: {component: 'net/{{ .vars.rel }}'}}",
            "dev net/v3 dev-net s3://b/net-v3/dev-net/k",
        ),
        (
            "",
            "terraform: {backend_type: gcs}",
            PIN,
            "dev net/v1.12.3 dev-net gs://b/net-v1.12.3/dev-net.tfstate",
        ),
        (
            "",
            "terraform: {backend_type: azurerm}",
            PIN,
            "dev net/v1.12.3 dev-net azurerm://a/c/ops/net-v1.12.3.terraform.tfstateenv:dev-net",
        ),
        (
            "components: {terraform: {workspaces_enabled: false}}",
            "",
            PIN,
            "dev net/v1.12.3 default s3://b/k",
        ),
        (
            "stacks: {name_pattern: '{stage}'}",
            "vars: {stage: dev}",
            "base: {metadata: {type: abstract, terraform_workspace_pattern: '{stage}-x'}}, net: \
             {metadata: {inherits: [base], terraform_workspace: old}}",
            "dev net dev-x s3://b/net/dev-x/k",
        ),
        (
            "stacks: {name_pattern: 'co-{stage}-{region}'}",
            "vars: {stage: qa, region: r}",
            "net: {}",
            "qa net qa s3://b/net/qa/k",
        ),
        (
            "stacks: {name_pattern: '{stage}'}",
            "vars: {stage: dev}",
            "a: {}, net: {vars: {stage: lab}}",
            "lab net lab s3://b/net/lab/k",
        ),
        (
            "stacks: {name_template: '{{.vars.stage}}-t'}",
            "vars: {stage: dev}",
            "net: {metadata: {terraform_workspace_pattern: '{stage}x{component}'}}",
            "dev-t net xnet s3://b/net/xnet/k",
        ),
        (
            "",
            "vars: {stage: dev}",
            "net: {metadata: {terraform_workspace_pattern: '{stage}x'}}",
            "dev net x s3://b/net/x/k",
        ),
        (
            "",
            "name: n\nvars: {stage: dev}",
            "net: {metadata: {terraform_workspace_pattern: '{stage}x'}}",
            "n net devx s3://b/net/devx/k",
        ),
        (
            "",
            "name: given",
            "net: {}",
            "given net given s3://b/net/given/k",
        ),
        (
            "",
            "overrides: {metadata: {component: net/v9}}",
            PIN,
            "dev net/v1.12.3 dev-net s3://b/net-v1.12.3/dev-net/k",
        ),
        (
            templates,
            "overrides: {vars: {rel: v9}}",
            "net: {vars: {rel: v1}, metadata: {name: n, component: 'net/{{ .vars.rel }}'}}",
            "dev net/v9 dev-net s3://b/n/dev-net/k",
        ),
        (
            "",
            "x: &m {component: net/v1, name: m}",
            "net: {metadata: {<<: *m, component: net/v2}}",
            "dev net/v2 dev-net s3://b/m/dev-net/k",
        ),
        (
            "",
            "locals: {b: 'net/{{ .locals.a }}', a: v4}",
            "net: {metadata: {component: '{{ .locals.b }}'}}",
            "dev net/v4 dev-net s3://b/net-v4/dev-net/k",
        ),
        (
            "",
            "",
            "a: {backend_type: gcs}, b: {}, net: {metadata: {inherits: [a, b]}}",
            "dev net dev s3://b/net/dev/k",
        ),
        (
            "",
            "terraform: {backend_type: local, backend: {local: {}}}",
            PIN,
            "dev net/v1.12.3 dev-net c/net/v1.12.3/terraform.tfstate.d/dev-net/terraform.tfstate",
        ),
        (
            "",
            "terraform: {backend_type: cloud, backend: {cloud: {organization: o, workspaces: \
             {name: 'x-{terraform_workspace}'}}}}",
            "net: {}",
            "dev net dev cloud://app.terraform.io/o/x-dev",
        ),
        (
            "",
            "",
            "net: {metadata: !include ./lib/included.yaml .inner}",
            "dev net/v7 dev-net s3://b/net-v7/dev-net/k",
        ),
    ] {
        let project = project(config, stack, instances);
        project
            .write("c/folder/main.tf", "")
            .write("stacks/lib/included.yaml", "inner: {component: net/v7}\n");
        assert_eq!(
            resolved(&project),
            expected,
            "{config} | {stack} | {instances}"
        );
    }
}

fn pinned(version: &str) -> String {
    format!("components: {{terraform: {{net: {{metadata: {{component: 'net/{version}'}}}}}}}}\n")
}

#[test]
fn a_stack_without_a_naming_rule_is_named_after_its_file() {
    let project = project("", "", "");
    assert!(
        resolved(project.write(
            "stacks/teams/red.yaml",
            "components: {terraform: {net: {}}}"
        ))
        .starts_with("teams/red net teams-red ")
    );
}

#[test]
fn a_dot_in_an_import_counts_as_an_extension() {
    project("", "import: [lib/v1.4]", "")
        .write("stacks/lib/v1.4.yaml", "")
        .refuses("status", "matches no file");
}

#[test]
fn imports_are_not_deduplicated_and_globs_go_in_order() {
    let project = project("", "import: [lib/a, lib/b]", "");
    project
        .write("stacks/lib/a.yaml", pinned("v1"))
        .write("stacks/lib/b.yaml", "import: [./a]");
    assert!(resolved(&project).contains("net/v1"));
    assert!(
        resolved(project.write(
            "stacks/lib/b.yaml",
            format!("import: [./a]\n{}", pinned("v2"))
        ))
        .contains("net/v2")
    );
    project
        .replace("stacks/dev.yaml", "lib/a, lib/b", "'lib/**/*'")
        .write("stacks/lib/a/z.yaml", pinned("v3"));
    assert!(resolved(&project).contains("net/v3"));
}

#[test]
fn the_outer_context_wins() {
    let project = project("", "import: [{path: lib/mid, context: {rel: v1}}]", "");
    project
        .write(
            "stacks/lib/mid.yaml",
            "import: [{path: lib/leaf, context: {rel: v2}}]",
        )
        .write(
            "stacks/lib/leaf.yaml.tmpl",
            pinned("{{ .rel }}").replace('\'', ""),
        );
    assert!(resolved(&project).contains("net/v1"));
}

#[test]
fn one_instance_in_two_manifests_must_agree_and_moves_in_both() {
    let project = project("", "", "");
    let stack = format!("name: dev\nvars: {{stage: dev}}\n{}", pinned("v1"));
    project
        .write("c/net/v2/main.tf", "")
        .write("stacks/a.yaml", &stack)
        .write("stacks/b.yaml", &stack)
        .vend("promote net --to dev")
        .ok();
    assert_eq!(
        [project.read("stacks/a.yaml"), project.read("stacks/b.yaml")],
        [stack.replace("v1", "v2"), stack.replace("v1", "v2")]
    );
    project
        .write("stacks/b.yaml", &stack)
        .refuses("status", "defined twice");
}

#[test]
fn list_strategies_govern_inherits() {
    let project = project(
        "settings: {list_merge_strategy: append}",
        "import: [lib/a]",
        "b: {}, net: {metadata: {inherits: [b]}}",
    );
    project.write(
        "stacks/lib/a.yaml",
        format!("components: {{terraform: {{{BASE}, net: {{metadata: {{inherits: [base]}}}}}}}}"),
    );
    assert!(resolved(&project).contains("net/v2"));
}

#[test]
fn remote_imports_come_through_the_cache() {
    let project = project("", "", "");
    project
        .repository("shared")
        .write(
            "stacks/net.yaml",
            format!("import: [more]\n{}", pinned("v1")),
        )
        .write("stacks/more.yaml", "vars: {stage: dev}")
        .release("v1");
    let server = Server::git(&project.beside("").path);
    project.write(
        "stacks/dev.yaml",
        format!(
            "import: [{{path: 'git::{}/shared//stacks/net.yaml?ref=v1', nested_imports: \
             remote}}]\n",
            server.url
        ),
    );
    assert!(resolved(&project).contains("net/v1"));
    server.take_log();
    project
        .write("c/net/v2/main.tf", "")
        .vend("promote net --to dev")
        .ok();
    assert!(
        project
            .read("stacks/dev.yaml")
            .ends_with("component: net/v2\n")
            && server.take_log().is_empty()
    );
}

#[test]
fn helmfile_instances_sibling_folders_and_slashes() {
    let project = Dir::project();
    project
        .write("components/helmfile/eks/nginx-1.1.0/helmfile.yaml", "")
        .write(
            "stacks/dev.yaml",
            "components: {helmfile: {web: {metadata: {component: eks/nginx-1.0.0}}}}",
        );
    project.vend("promote eks/nginx --to dev").ok();
    assert_eq!(
        (
            project.on("dev").as_str(),
            project.list(".vend/history").as_str()
        ),
        ("1.1.0", "eks/nginx/dev.jsonl")
    );
}

#[test]
fn the_configuration_is_found_anywhere_and_several_need_a_choice() {
    let project = project("", "vars: {stage: Production}", "net: {}");
    let config = project.read("atmos.d/base.yaml");
    project
        .remove("atmos.yaml")
        .remove("atmos.d")
        .write("rootfs/usr/local/etc/atmos/atmos.yaml", &config);
    assert_eq!(
        resolved(&project.beside("project/rootfs/usr/local/etc/atmos")),
        "dev net dev s3://b/net/dev/k"
    );
    project
        .write("config/atmos.yaml", &config)
        .refuses("status", "several");
    project
        .with("ATMOS_CLI_CONFIG_PATH", "config")
        .vend("status")
        .ok();
    project
        .vend("init --atmos config/atmos.yaml")
        .ok()
        .says("has no version folders");
    assert!(
        project
            .read("vend.yaml")
            .contains("atmos: config/atmos.yaml\n")
            && project.on("prod") == "-"
    );
}
