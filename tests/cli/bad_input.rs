//! Bad input gets exit 1, a place, a next step and no changed file.

use crate::fixtures::{A, B, manifest};
use crate::support::{Dir, Server};

fn with_source(source: &str) -> Dir {
    let project = Dir::project();
    project
        .write("src/main.tf", "")
        .write("vendor.yaml", manifest(&[source]));
    project
}

#[test]
fn invalid_yaml() {
    Dir::project()
        .write("vendor.yaml", "spec:\n  sources:\n  - a: [\n")
        .refuses("pull", "invalid YAML")
        .says("vendor.yaml:");
    Dir::three_stages()
        .write("stacks/prod/a.yaml", "a: 1\na: 2\n")
        .refuses("promote vpc --to dev", "stacks/prod/a.yaml:2");
    Dir::three_stages()
        .write("stacks/prod/a.yaml", b"\xff\xfea\0")
        .refuses("status", "not valid UTF-8");
}

#[test]
fn broken_templates() {
    with_source("source: ./src, targets: ['{{.Version']").refuses("pull", "vendor.yaml:3");
    with_source("source: ./src, targets: ['x{{if .Version}}']").refuses("pull", "vendor.yaml:3");
    with_source("source: ./src, targets: ['{{.Verison}}']")
        .refuses("pull", "unknown field `.Verison`")
        .says("did you mean `Version`");
}

#[test]
fn a_missing_tag_or_subfolder() {
    let (project, _upstream) = Dir::vendored();
    project
        .refuses("pull vpc@1.10.1", "no tag")
        .says("did you mean `1.10.0`")
        .says("vendor.yaml:3");
    project
        .replace("vendor.yaml", "//vpc", "//vcp")
        .refuses(&format!("pull vpc@{B}"), "did you mean `vpc`");
}

#[test]
fn missing_and_circular_imports() {
    let project = Dir::project();
    project
        .write("vendor.yaml", "spec:\n  imports: [more]\n")
        .refuses("pull", "vendor.yaml:2");
    project
        .write("more.yaml", "spec:\n  imports: [vendor]\n")
        .refuses("pull", "vendor.yaml -> more.yaml -> vendor.yaml");
    let project = Dir::three_stages();
    project
        .write("stacks/x.yaml", "import: [y]\n")
        .write("stacks/y.yaml", "import: [x]\n")
        .refuses("promote vpc --to dev", "import cycle");
}

#[test]
fn targets_outside_the_project() {
    for target in ["../out", ".", "a/../..", ".git/hooks"] {
        with_source(&format!("source: ./src, targets: ['{target}']"))
            .refuses("pull", "vendor.yaml:3");
    }
    let project = with_source("source: ./src, targets: [link/out]");
    let outside = project.beside("outside");
    std::os::unix::fs::symlink(&outside.path, project.path.join("link")).unwrap();
    project.refuses("pull", "symlink");
    assert_eq!(outside.list(""), "");
}

#[test]
fn unreachable_remotes_neither_prompt_nor_hang() {
    let asks = Server::start(|_| {
        crate::support::Reply::new(401, "").header("WWW-Authenticate", "Basic realm=\"x\"")
    });
    with_source(&format!(
        "source: 'git::{}/a.git', targets: [out]",
        asks.url
    ))
    .refuses("pull", "never prompts");
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    for source in ["git::http://HOST/a.git", "http://HOST/a.zip"] {
        let source = source.replace("HOST", &silent.local_addr().unwrap().to_string());
        with_source(&format!(
            "source: '{source}', targets: [out], retry: {{max_attempts: 1}}"
        ))
        .with("VEND_TIMEOUT", 1)
        .refuses("pull", "vendor.yaml:3");
    }
}

#[test]
fn unknown_names_suggest_the_nearest() {
    let project = Dir::three_stages();
    project.refuses("promote vcp --to dev", "did you mean `vpc`");
    project.refuses("promote vpc --to stagign", "did you mean `staging`");
    project
        .refuses("promote vpc@2.0.1 --to dev", "did you mean `2.0.0`")
        .says("vend pull vpc@2.0.1");
    project.refuses("promote vpc --to dev --stack dev/b", "did you mean `dev/a`");
    project.refuses("reject vpc@2.0.1 --reason x", "did you mean `2.0.0`");
    project.refuses("history vcp", "did you mean `vpc`");
    project
        .write("vend.yaml", "lockstp: every-version\n")
        .refuses("status", "vend.yaml:1")
        .says("did you mean `lockstep`");
}

#[test]
fn a_stage_without_the_component() {
    Dir::staged(&[("dev/a", A)]).refuses("promote vpc --to prod", "prod has no instance of vpc");
}

#[test]
fn damaged_or_newer_files_are_never_rewritten() {
    let (project, _upstream) = Dir::vendored();
    project.vend(&format!("pull vpc@{B}")).ok();
    project.take(&["dev"], &[B]).commit("Promote");
    for (file, from, to, message) in [
        ("vend.lock", "files:", "fi", "the lock is damaged"),
        ("vend.lock", "main.tf:", "../../x:", "the lock is damaged"),
        (
            "vend.lock",
            "format: 3",
            "format: 4\nmore: 1",
            "upgrade vend",
        ),
        (
            ".vend/history/vpc/dev.jsonl",
            "\"kind\"",
            "kind",
            ".vend/history/vpc/dev.jsonl:1",
        ),
        (
            ".vend/history/vpc/dev.jsonl",
            "\"format\":1",
            "\"format\":2",
            "upgrade vend",
        ),
    ] {
        project
            .replace(file, from, to)
            .refuses("promote vpc --to staging", message);
        project.git("restore .");
    }
}

#[test]
fn a_refusal_is_json_too() {
    let refusal = Dir::three_stages()
        .vend("promote vpc@2.0.0 --to prod --format json")
        .exits(1)
        .json();
    assert_eq!(
        refusal["problems"][0]["message"],
        "staging has not run vpc 2.0.0"
    );
}

#[test]
fn a_stray_character_is_named() {
    for (text, cause) in [
        ("a:\n\tb: 1\n", "line 2 has a tab"),
        (
            "stages:\u{a0}[dev]\nlockstep: every-version\n",
            "line 1 has a no-break space",
        ),
        ("```yaml\na: 1\n```\n", "line 1 has a Markdown fence"),
    ] {
        for file in ["vendor.yaml", "vend.yaml"] {
            let text = text.replace("a:", "history:");
            Dir::project()
                .write(file, text)
                .vend("pull")
                .exits(1)
                .says(cause);
        }
    }
}

#[test]
fn a_misspelt_stage_does_not_leave_the_order_silently() {
    let project = Dir::three_stages();
    project
        .write("vend.yaml", "stages: [dev, stagign, prod]")
        .vend("status")
        .ok()
        .says("no stack is in stage `stagign`");
    project
        .write("vend.yaml", "stages: [dev, qa, staging, prod]")
        .vend("status")
        .ok()
        .omits("no stack is in");
}

#[test]
fn a_pin_whose_quote_is_not_closed_is_not_edited() {
    for start in ["git::https://h", "${local.host}"] {
        let text =
            format!("module \"vpc\" {{\n  source = \"{start}/vpc.git?ref={A}\n  # 5\"\n}}\n");
        let project = Dir::project();
        project
            .write("envs/dev/main.tf", text)
            .refuses("check", "does not end on its line")
            .says("main.tf:2");
    }
}
