//! `status` on many stacks.

use crate::support::Dir;
use crate::{compare, cost, median};

pub const STAGES: [&str; 3] = ["dev", "staging", "prod"];

/// Each stack imports a catalog file for each instance, and pins every other instance itself.
pub fn generate(stacks: usize, instances: usize) -> Dir {
    let project = Dir::project();
    project.write(
        "atmos.yaml",
        "base_path: ./\ncomponents: {terraform: {base_path: components/terraform}}\nstacks: \
         {base_path: stacks, included_paths: ['orgs/**/*'], name_template: \
         '{{.vars.tenant}}-{{.vars.stage}}'}\n",
    );
    project.write(
        "stacks/defaults.yaml",
        "import: ['catalog/*']\nvars: {namespace: acme}\nterraform: {backend_type: s3, backend: \
         {s3: {bucket: b, key: k}}}\n",
    );
    for index in 0..instances {
        let variables: String = (0..10)
            .map(|variable| format!("        v{variable}: value-{variable}\n"))
            .collect();
        let base = format!(
            "    c{index}/defaults:\n      metadata: {{type: abstract, name: c{index}, component: \
             c{index}/1.0.0}}\n      vars:\n{variables}"
        );
        project.write(
            &format!("stacks/catalog/c{index}.yaml"),
            format!(
                "components:\n  terraform:\n{base}    c{index}:\n      metadata: {{inherits: \
                 [c{index}/defaults]}}\n"
            ),
        );
        project.write(&format!("components/terraform/c{index}/1.0.0/main.tf"), "");
    }
    for index in 0..stacks {
        let (path, text) = stack(index, instances);
        project.write(&path, text);
    }
    project
}

/// The path and the text of one stack.
pub fn stack(index: usize, instances: usize) -> (String, String) {
    let tenant = index / 3;
    let stage = STAGES[index % 3];
    let mut text = format!(
        "import: [defaults]\nvars: {{tenant: t{tenant}, stage: {stage}}}\ncomponents:\n  \
         terraform:\n"
    );
    for own in (0..instances).step_by(2) {
        text += &format!(
            "    c{own}:\n      metadata:\n        component: c{own}/1.0.0\n      vars:\n        \
             size: {own}\n"
        );
    }
    (format!("stacks/orgs/t{tenant}/{stage}.yaml"), text)
}

/// Gives some of the components a version 1.1.0, which adds an input.
pub fn release(project: &Dir, components: usize) {
    for index in 0..components {
        let path = format!("components/terraform/c{index}/1.1.0/main.tf");
        project.write(&path, "variable \"new\" {\n  default = 1\n}\n");
    }
}

/// The same project before its adoption, with no version folders.
pub fn unadopted(stacks: usize, instances: usize) -> Dir {
    let project = generate(stacks, instances);
    for name in project.tree("stacks").into_keys() {
        let path = format!("stacks/{name}");
        project.write(&path, project.read(&path).replace("/1.0.0", ""));
    }
    project.remove("components");
    for index in 0..instances {
        project.write(&format!("components/terraform/c{index}/main.tf"), "");
    }
    project
}

pub fn status(project: &Dir) -> std::time::Duration {
    median(7, || {}, || _ = project.vend("status").ok())
}

pub fn atmos() {
    let small = generate(100, 50);
    let large = generate(1000, 50);
    assert_eq!(
        large.vend("status --format json").ok().json()["instances"]
            .as_array()
            .unwrap()
            .len(),
        50_000
    );
    compare(
        "1,000 stacks of 50 instances",
        status(&large),
        "100",
        status(&small),
    );
    println!(
        "  memory: {} MB",
        cost(&large, "status --format json").megabytes
    );
    large.commit("Start");

    if let Some(theirs) = crate::atmos(
        &small,
        "describe stacks --format json --file described.json",
    ) {
        compare(
            "100 stacks, as JSON",
            median(7, || {}, || _ = small.vend("status --format json").ok()),
            "atmos describe stacks",
            theirs,
        );
    }
}

/// Each root calls five remote modules.
pub fn roots() {
    let [small, large] = [200, 2000].map(|count| {
        let project = Dir::project();
        let calls: String = (0..5)
            .map(|module| {
                format!(
                    "module \"m{module}\" {{\n  source = \
                     \"github.com/acme/modules//m{module}?ref=v1.0.0\"\n  size   = {module}\n}}\n"
                )
            })
            .collect();
        for index in 0..count {
            let dir = format!("teams/t{}/{}", index / 3, STAGES[index % 3]);
            project.write(&format!("{dir}/main.tf"), &calls).write(
                &format!("{dir}/backend.tf"),
                format!("terraform {{\n  backend \"s3\" {{\n    key = \"{dir}\"\n  }}\n}}\n"),
            );
        }
        status(&project)
    });
    compare("2,000 roots", large, "200", small);
}
