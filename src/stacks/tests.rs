//! Reading and moving pins of every form, in memory.

use super::{Repin, repin};
use crate::model::{Files, RelPath, Version};
use crate::stacks::fixture::MemoryProject;

const STACK: &str = "stacks/dev/a.yaml";
const ROOT: &str = "envs/dev/main.tf";
const UNIT: &str = "envs/dev/vpc/terragrunt.hcl";

/// Moves the instances of dev to 2.0.0, and gives the text of `file` or the refusal.
fn moved(checkout: &MemoryProject, file: &str) -> String {
    let stacks = checkout.stacks();
    let version = Version::new("2.0.0");
    let in_dev = stacks.instances.iter().filter(|instance| {
        instance
            .stage
            .as_ref()
            .is_some_and(|stage| stage.as_str() == "dev")
    });
    let repins: Vec<Repin<'_>> = in_dev
        .map(|instance| Repin {
            instance,
            version: version.clone(),
            dir: instance.family().map(|family| family.folder(&version)),
            revision: None,
            lock_entry: None,
        })
        .collect();
    match repin(checkout.inputs(), &stacks, &repins) {
        Ok(changes) => changes
            .over(&checkout.files)
            .generated_text(&RelPath::new(file))
            .unwrap(),
        Err(error) => error.message().to_owned(),
    }
}

#[test]
#[rustfmt::skip]
fn each_form_of_pin_is_read_and_moved_in_its_own_syntax() {
    for (file, text) in [
        (STACK, "components: {terraform: {vpc: {metadata: {component: vpc/PIN}}}}"),
        (STACK, "components: {terraform: {vpc: {metadata: {component: 'vpc-PIN'}}}}"),
        (STACK, "components: {terraform: {vpc: {source: {uri: github.com/a/b, version: PIN}}}}"),
        (STACK, "components: {terraform: {vpc: {source: 'github.com/a/b?ref=PIN'}}}"),
        (ROOT, "module \"a\" {\n  source = \"git::https://h/m.git//vpc?ref=PIN\"\n}\n"),
        (ROOT, "module \"a\" {\n  source = \"acme/vpc/aws\"\n  version = \"= PIN\"\n}\n"),
        (ROOT, "module \"a\" {\n  source = \"../../modules/vpc/PIN\"\n}\n"),
        (UNIT, "terraform {\n  source = \"tfr:///acme/vpc/aws?version=PIN\"\n}\n"),
    ] {
        let checkout = MemoryProject::empty().with(file, &text.replace("PIN", "1.0.0"));
        let instance = &checkout.stacks().instances[0];
        assert_eq!(
            instance.component.as_ref().unwrap().as_str(),
            "vpc",
            "{text}"
        );
        assert_eq!(instance.version, Some(Version::new("1.0.0")), "{text}");
        assert_eq!(moved(&checkout, file), text.replace("PIN", "2.0.0"));
    }
}

#[test]
fn a_pin_that_another_stage_shares_is_overridden() {
    let atmos = MemoryProject::empty()
        .with_vpc("catalog/vpc", "metadata: {component: vpc/1.0.0}")
        .with(STACK, "import: [catalog/vpc]\n")
        .with("stacks/prod/a.yaml", "import: [catalog/vpc]\n");
    assert!(moved(&atmos, STACK).ends_with("component: vpc/2.0.0\n"));
    assert!(moved(&atmos, "stacks/catalog/vpc.yaml").contains("vpc/1.0.0"));

    let include = "include {\n  path = \"../../vpc.hcl\"\n}\n";
    let terragrunt = MemoryProject::empty()
        .with(
            "envs/vpc.hcl",
            "terraform {\n  source = \"git::https://h/vpc.git?ref=1.0.0\"\n}\n",
        )
        .with(UNIT, include)
        .with("envs/prod/vpc/terragrunt.hcl", include);
    assert!(moved(&terragrunt, UNIT).contains("vpc.git?ref=2.0.0"));
    assert!(moved(&terragrunt, "envs/vpc.hcl").contains("ref=1.0.0"));
}

#[test]
fn a_stack_is_in_the_stage_that_it_names() {
    for (stack, variables, expected) in [
        ("a/b", "stage: production", Some("prod")),
        ("dev/b", "stage: sandbox", Some("sandbox")),
        ("a/b", "environment: STG", Some("staging")),
        ("dev/b", "", Some("dev")),
        ("a/b", "", None),
        ("dev/b", "stage: !exec x", None),
    ] {
        let stacks = MemoryProject::empty()
            .with_vpc(stack, &format!("vars: {{{variables}}}"))
            .stacks();
        let stage = stacks.instances[0].stage.as_ref();
        assert_eq!(
            stage.map(|stage| stage.as_str()),
            expected,
            "{stack} {variables}"
        );
    }
}

#[test]
fn what_cannot_be_read_is_never_taken_for_nothing() {
    for (file, text) in [
        (STACK, "components: ["),
        (STACK, "import: [nowhere]"),
        (STACK, "import: ['github.com/a/b//c']"),
        (
            STACK,
            "components: {terraform: {vpc: {metadata: {inherits: [none]}}}}",
        ),
        (ROOT, "module \"a\" {"),
        (UNIT, "terraform {"),
    ] {
        assert!(
            !MemoryProject::empty()
                .with(file, text)
                .stacks()
                .unreadable()
                .is_empty(),
            "{text}"
        );
    }
}
