//! The schema, the man page and the completions in the programs that read them, and the oldest git.

use crate::programs::tool;
use crate::support::Dir;

#[test]
fn the_schema_agrees_with_vend() {
    let project = Dir::project();
    project.write(
        "schema.json",
        project.vend("completions schema").ok().stdout,
    );
    project
        .run(tool("check-jsonschema"), "--check-metaschema schema.json")
        .ok();
    let validate = |text: &str| {
        project.write("vend.yaml", text).run(
            tool("check-jsonschema"),
            "--schemafile schema.json vend.yaml",
        )
    };
    validate(include_str!("../formats/1/vend.yaml")).ok();
    for sparse in [
        "# Nothing yet\n",
        "stages: [{name: dev, soak: 0, gates: }]",
        "ignore:\nrollout:\ncheck:\n  rules:\n",
    ] {
        validate(sparse).ok();
        project.vend("status").ok();
    }
    for wrong in [
        "lockstp: every-version",
        "stages: []",
        "stages:",
        "stages: [{name: dev, soak: banana}]",
        "stages: [{name: dev, gates: [{timeout: 1m}]}]",
        "stages: [{name: dev, soak: 5}]",
        "check: {rules: {hotfx: error}}",
        "check: {exceptions: [{rule: hotfix}]}",
        "rollout: {forge: bitbucket}",
    ] {
        validate(wrong).exits(1);
        project.vend("status").exits(1).says("vend.yaml");
    }
}

#[test]
fn the_man_page_renders_and_bash_completes() {
    let project = Dir::project();
    project.write("vend.1", project.vend("completions man").ok().stdout);
    project
        .run("mandoc", "-W error vend.1")
        .ok()
        .says("vend promote vpc --to dev");
    let ask = "COMP_WORDS=(vend promote --hot); COMP_CWORD=2; _vend vend --hot promote; echo \
               \"${COMPREPLY[@]}\"";
    project.write("try", project.vend("completions bash").ok().stdout + ask);
    assert_eq!(project.run("bash", "try").ok().stdout, "--hotfix\n");
}

#[test]
fn the_oldest_git_works_and_an_older_one_is_named() {
    let project = Dir::project();
    let upstream = project.repository("upstream");
    upstream.write("vpc/main.tf", "vpc").release("1.0.0");
    let server = crate::support::Server::git(&project.beside("").path);
    let source = format!("git::{}/upstream//vpc?ref=1.0.0", server.url);
    project.write(
        "vendor.yaml",
        format!("spec: {{sources: [{{source: '{source}', targets: [out]}}]}}"),
    );
    let with_git = |variable| {
        project.with(
            "PATH",
            format!(
                "{}:{}",
                std::env::var(variable).unwrap(),
                std::env::var("PATH").unwrap()
            ),
        )
    };
    with_git("VEND_TEST_GIT_2_30")
        .vend("pull")
        .exits(1)
        .says("install git 2.31 or newer");
    with_git("VEND_TEST_GIT_2_31").vend("pull").ok();
    assert_eq!(project.read("out/main.tf"), "vpc");

    let cache = project.beside("cache");
    for name in cache.tree("").keys().filter(|name| name.ends_with(".pack")) {
        cache.remove(name);
    }
    project.remove("out");
    with_git("VEND_TEST_GIT_2_31")
        .run(
            "timeout",
            &format!("60 \"{}\" pull", env!("CARGO_BIN_EXE_vend")),
        )
        .ok();
    assert_eq!(project.read("out/main.tf"), "vpc");
}

#[test]
fn a_repository_in_the_reftable_format_has_its_history_and_receipts() {
    let new_git = std::env::var("VEND_TEST_GIT_REFTABLE").unwrap();
    let project = Dir::project().with(
        "PATH",
        format!(
            "{new_git}:{}",
            crate::support::sandbox::programs().display()
        ),
    );
    project
        .remove(".git")
        .git("init -q -b main --ref-format=reftable");
    let pin = |stage: &str, version: &str| {
        project.write(
            &format!("{stage}/main.tf"),
            format!(
                "module \"vpc\" {{\n  source = \"acme/vpc/aws\"\n  version = \"{version}\"\n}}\n"
            ),
        )
    };
    pin("dev", "1.0.0");
    pin("prod", "1.0.0").commit("Start");
    pin("dev", "1.1.0").commit("Bump");
    project.vend("applied --stage dev --failed").ok();
    project
        .vend("promote vpc --to prod --offline")
        .exits(1)
        .says("the apply of dev failed");
    project.vend("applied --stage dev").ok();
    project.vend("promote vpc --to prod --offline").ok();
    project.vend("check --base HEAD").ok();
}
