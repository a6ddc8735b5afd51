//! Git commits every locked file as it is, and nothing that it should not.

use super::{STAGES, file};
use crate::fixtures::{A, B, C, manifest};
use crate::support::Dir;

const SECRET: &str = "password = \"hush\"\n";

/// A project with the files `own`, after a pull of B, whose upstream has the files `theirs`.
fn pulled(own: &[(&str, &str)], theirs: &[(&str, &str)]) -> (Dir, Dir) {
    let (project, upstream) = Dir::vendored();
    upstream.write(".git/info/attributes", "* -text -ident\n");
    for (name, text) in theirs {
        upstream.write(&format!("vpc/{name}"), text);
    }
    upstream.git("add --force vpc");
    upstream.release(B);
    for (name, text) in own {
        project.write(name, text);
    }
    project.vend(&format!("pull vpc@{B}")).ok();
    (project, upstream)
}

#[track_caller]
fn assert_no_secret_is_committed(project: &Dir) {
    project
        .commit("All")
        .run("git", "grep -l hush HEAD")
        .exits(1);
}

#[test]
fn a_fresh_clone_has_every_locked_byte() {
    type Files = &'static [(&'static str, &'static str)];
    #[rustfmt::skip]
    let rows: [(Files, Files); 9] = [
        (&[], &[(".gitignore", "*.zip"), ("fixtures/a b[1].zip", "PK")]),
        (&[], &[("sub/.gitignore", "*\n"), ("sub/deep/a.txt", "a")]),
        (&[(".gitignore", "*.tfvars\nbuild/\n.*\n")], &[("examples/a.tfvars", "a = 1\n"), ("build/x/a.sh", "a"), (".editorconfig", "")]),
        (&[(".git/info/exclude", "*_override.tf\n")], &[("a_override.tf", "")]),
        (&[(".gitattributes", "* text=auto\n")], &[("a \"b\".ps1", "one\r\ntwo\r\n")]),
        (&[(".gitattributes", "* text=auto\n"), (".gitignore", ".gitattributes\n")], &[("a.ps1", "one\r\n")]),
        (&[], &[(".gitattributes", "* text=auto\r\n*.bat eol=crlf\r\n"), ("a.bat", "one\n")]),
        (&[], &[("sub/.gitattributes", "*.c ident\n"), ("sub/a.c", "$Id$\n")]),
        (&[(".git/config", "[core]\nautocrlf = input\n")], &[("a.ps1", "one\r\n")]),
    ];
    for (own, theirs) in rows {
        let (project, _upstream) = pulled(own, theirs);
        project.vend("check").ok();
        let clone = project.fresh_clone();
        clone.vend("verify").ok();
        assert!(
            clone.tree(&file(B, "")) == project.tree(&file(B, "")),
            "{own:?} {theirs:?}"
        );
        project.reads(&format!("pull vpc@{B}")).ok();
        project.remove(&file(B, "")).vend("pull --frozen").ok();
        assert_eq!(project.git("status --short"), "", "{own:?} {theirs:?}");
    }
}

#[test]
fn what_is_not_locked_stays_ignored() {
    let (project, _upstream) = pulled(
        &[(".gitignore", "build/\n")],
        &[
            (".gitignore", "*.tfvars\n"),
            ("a.tfvars", ""),
            ("build/a.sh", ""),
        ],
    );
    for name in ["mine.tfvars", "build/mine.txt"] {
        project.write(&file(B, name), SECRET);
    }
    assert_no_secret_is_committed(&project);
    assert_eq!(project.list(&file(A, "")), "README.md main.tf");

    let (project, _upstream) = pulled(
        &[(".gitignore", "components/**/*.tf\n*.tfvars\n")],
        &[("a.tfvars", "")],
    );
    assert_eq!(project.list(&file(B, "")), "README.md a.tfvars main.tf");
    project.vend("check").ok();
}

#[test]
fn check_names_a_locked_file_that_git_has_come_to_ignore() {
    let (project, _upstream) = pulled(&[], &[("a.tfvars", "")]);
    project
        .write(".gitignore", "*.tfvars\n")
        .vend("check")
        .exits(1)
        .says("ignored-modules")
        .says(&format!("vend pull vpc@{B}"));
    project.vend(&format!("pull vpc@{B}")).ok();
    project.fresh_clone().vend("check").ok();
}

#[test]
fn a_patch_survives_hooks_and_ignore_rules_and_keeps_the_executable_bit() {
    let text = "one \r\n\r\ntwo\r\n\r\n";
    let (project, _upstream) = pulled(
        &[(".gitignore", "*.patch\n")],
        &[
            ("a.txt", text),
            ("run.sh", "a\n"),
            ("size.tf", "# 1\n\n# end\n\n"),
        ],
    );
    project
        .commit("Start")
        .replace(&file(B, "a.txt"), "two", "three\t")
        .replace(&file(B, "size.tf"), "1", "2");
    project
        .run("chmod", &format!("+x {}", file(B, "run.sh")))
        .ok();
    project.vend(&format!("patch vpc@{B} --reason Fix")).ok();
    let patch = format!(".vend/patches/vpc/1-{B}+p1.patch");
    project.git(&format!(
        "apply --check --directory={} {patch}",
        file(B, "")
    ));
    let fixed: Vec<String> = project
        .read(&patch)
        .trim_end()
        .lines()
        .map(|line| line.trim_end().to_owned())
        .collect();
    let clone = project.write(&patch, fixed.join("\n") + "\n").fresh_clone();
    clone.vend("check").ok();
    let patched = file(&format!("{B}+p1"), "");
    clone.remove(&patched).vend("pull --frozen").ok();
    assert_eq!(clone.git("status --short"), "");
    clone.run("test", &format!("-x {patched}/run.sh")).ok();
    clone
        .run("test", &format!("-x {}", file(B, "run.sh")))
        .exits(1);
}

#[test]
fn a_local_source_brings_no_state_and_nothing_that_git_ignores() {
    let project = Dir::three_stages();
    project.write(".gitignore", "/checkout\n");
    for source in [
        project.beside("project/src"),
        project.beside("project/checkout"),
        project.repository("other"),
    ] {
        source.link("current.txt", "a.tfvars");
        source
            .write("main.tf", "")
            .write(".gitignore", "*.tfvars\nbuild/\n");
        for name in [
            "a.tfvars",
            "build/a.txt",
            "terraform.tfstate",
            ".terraform/a",
        ] {
            source.write(name, SECRET);
        }
        let entry = format!(
            "component: a, source: '{}', targets: [out]",
            source.path.display()
        );
        project
            .write("vendor.yaml", manifest(&[&entry]))
            .vend("pull")
            .ok();
        assert_eq!(project.list("out"), ".gitignore main.tf");
        project.reads("pull").ok();
    }
}

#[test]
fn what_git_ignored_before_prune_or_adopt_is_still_ignored() {
    let (project, _upstream) = pulled(&[], &[(".gitignore", "*.tfvars\n"), ("a.tfvars", "")]);
    project
        .write(&file(B, "mine.tfvars"), SECRET)
        .vend(&format!("reject vpc@{B} --reason No"))
        .ok();
    project.vend(&format!("pull vpc@{C}")).ok();
    project.roll(C, &STAGES).vend("prune").ok();
    assert_eq!(project.list(&file(B, "")), ".gitignore mine.tfvars");
    assert_no_secret_is_committed(&project);

    let project = Dir::project();
    for stage in STAGES {
        project.write(
            &format!("envs/{stage}/main.tf"),
            super::local_calls::call("app", "../../modules/app"),
        );
    }
    project
        .write(".gitignore", "modules/app/*.tfvars\n")
        .write("modules/app/main.tf", "")
        .write("modules/app/test.tfvars", SECRET);
    project.vend("adopt app").ok();
    project.write("modules/app-1.0.0/test.tfvars", SECRET);
    assert_no_secret_is_committed(&project);
}

#[test]
fn a_scratch_copy_is_closed_to_other_users() {
    let project = Dir::three_stages();
    project.write(
        "vend.yaml",
        "stages: [{name: dev, gates: ['ls -ld .. | grep ^drwx------']}, staging, prod]\n",
    );
    project.vend(&format!("promote vpc@{B} --to dev")).ok();
}

#[test]
fn a_dry_run_hides_credentials_and_nothing_else() {
    let project = Dir::project();
    let sources = [
        "git::https://bot:hush@x.test/a?ref=v1.0.0",
        "git::ssh://git@x.test/b?ref=v1.0.0&sshkey=hush",
        "git::https://hush@x.test:8443/c?ref=v1.0.0",
    ];
    for stage in STAGES {
        project.write(
            &format!("{stage}/main.tf"),
            sources
                .iter()
                .zip(["a", "b", "c"])
                .map(|(source, name)| format!("module \"{name}\" {{ source = \"{source}\" }}\n"))
                .collect::<String>(),
        );
    }
    for format in ["text", "json"] {
        project
            .reads(&format!(
                "promote a@v1.1.0 --to dev --offline --dry-run --format {format}"
            ))
            .ok()
            .omits("hush")
            .says("https://***@x.test/a?ref=v1.1.0")
            .says("ssh://git@x.test/b?ref=v1.0.0&sshkey=***");
    }
}

#[test]
fn an_exclusion_with_no_effect_is_named() {
    let project = Dir::project();
    project
        .write("src/main.tf", "")
        .write("src/net/main.tf", "")
        .write("src/net/samples/a.tf", "")
        .write("src/net/README.md", "");
    let entry = "component: a, source: ./src, targets: [out], included_paths: ['net/**'], \
                 excluded_paths: ['net/samples', '**/*.md', providers.tf]";
    project
        .write("vendor.yaml", manifest(&[entry]))
        .vend("pull")
        .ok()
        .says("`net/samples` does not exclude net/samples/a.tf")
        .says("match nothing in ./src: `providers.tf`\n");
}
