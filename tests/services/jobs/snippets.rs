//! The lines that the manual gives for an apply job, and the action that installs vend.

use serde_json::Value;

use super::{VEND, downloads};
use crate::programs::tool;
use crate::support::{Dir, Run};

const RECEIPTS: &str = include_str!("../../../docs/guides/record-applies.md");

/// The code blocks of a page that have a whole apply job.
fn snippets(page: &str) -> impl Iterator<Item = (&str, &str)> {
    let blocks = page
        .split("```")
        .skip(1)
        .step_by(2)
        .filter_map(|block| block.split_once('\n'));
    blocks.filter(|(_, text)| text.contains("vend ready") && text.contains("vend applied"))
}

fn yaml(dir: &Dir, text: &str) -> Value {
    let temp = dir.beside("temp");
    serde_json::from_str(
        &temp
            .write("read.yml", text)
            .run(tool("yq"), "-o json . read.yml")
            .ok()
            .stdout,
    )
    .unwrap()
}

fn shell(dir: &Dir, flags: &str, script: &str) -> Run {
    Run::new(
        script,
        &dir.command("bash").args([flags, script]).output().unwrap(),
    )
}

/// Runs a snippet as its CI system would, and says whether the job passes.
fn passes(job: &Dir, (language, text): (&str, &str)) -> bool {
    if language == "sh" {
        return shell(job, "-c", text).code == Some(0);
    }
    let parsed = yaml(job, text);
    if let Some(lines) = parsed["script"].as_array() {
        return shell(
            job,
            "-ec",
            &Vec::from_iter(lines.iter().map(|line| line.as_str().unwrap())).join("\n"),
        )
        .code
            == Some(0);
    }
    let (mut has_passed, mut outcome) = (true, "skipped");
    for step in parsed["steps"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|step| step["uses"].is_null())
    {
        let runs = match step["if"].as_str() {
            None => has_passed,
            Some("always() && steps.apply.outcome != 'skipped'") => outcome != "skipped",
            Some(other) => panic!("{other} is not modelled"),
        };
        if runs {
            let flag = "${{ steps.apply.outcome != 'success' && '--failed' || '' }}";
            let script = step["run"]
                .as_str()
                .unwrap()
                .replace(flag, if outcome == "success" { "" } else { "--failed" });
            let is_ok = shell(job, "-ec", &script).code == Some(0);
            has_passed &= is_ok;
            if step["id"] == "apply" {
                outcome = if is_ok { "success" } else { "failure" };
            }
        }
    }
    has_passed
}

fn follow(program: &str, (language, text): (&str, &str)) {
    let path = format!(
        "{}:{}:/usr/bin:/bin",
        std::path::Path::new(VEND).parent().unwrap().display(),
        tool("").display()
    );
    let project = Dir::project()
        .with("PATH", path)
        .with("CHECKPOINT_DISABLE", 1)
        .with("TG_TF_PATH", "terraform");
    for stage in ["dev", "prod"] {
        let (file, head) = if program == "terraform" {
            ("main.tf", "module \"web\"")
        } else {
            ("terragrunt.hcl", "terraform")
        };
        project.write(
            &format!("envs/{stage}/{file}"),
            format!("{head} {{\n  source = \"../../modules/web\"\n}}\n"),
        );
    }
    let origin = project.beside("origin.git");
    origin.git("init -q --bare");
    project
        .write(".gitignore", ".terra*\n*.tfstate*\n")
        .git(&format!("remote add origin {}", origin.path.display()));
    let merge = |command: &str| {
        let code = format!(
            "resource \"terraform_data\" \"a\" {{\n  triggers_replace = \"{command}\"\n  \
             provisioner \"local-exec\" {{\n    command = \"{command}\"\n  }}\n}}\n"
        );
        project
            .write("modules/web/main.tf", code)
            .commit("Change")
            .git("push -q origin main");
    };
    let job = |stage: &str| {
        let mut text = text.replace("envs/prod", &format!("envs/{stage}"));
        if program == "terragrunt" {
            text = text.replace("terraform -chdir=", "terragrunt --working-dir=");
        }
        passes(
            &project.with("STACK", format!("./envs/{stage}/")),
            (language, &text),
        )
    };
    let results = |stage: &str| {
        let lines = origin
            .run(
                "git",
                &format!("show vend-applied:receipts/envs%2F{stage}.jsonl"),
            )
            .stdout;
        Vec::from_iter(lines.lines().map(|line| line.contains("\"success\"")))
    };

    merge("true");
    assert_eq!(
        [job("prod"), job("dev"), job("prod")],
        [false, true, true],
        "{program}: {text}"
    );
    merge("false");
    assert_eq!(
        [job("dev"), job("prod")],
        [false, false],
        "{program}: {text}"
    );
    assert_eq!(
        [results("dev"), results("prod")],
        [vec![true, false], vec![true]],
        "{program}: {text}"
    );
    merge("echo");
    origin
        .write("hooks/pre-receive", "#!/bin/sh\nexit 1\n")
        .run("chmod", "+x hooks/pre-receive")
        .ok();
    assert!(!job("dev"), "a lost receipt passes in {text}");
}

#[test]
fn each_snippet_orders_applies_and_fails_when_the_apply_fails_or_its_receipt_is_lost() {
    let pages = [
        RECEIPTS,
        include_str!("../../../docs/guides/own-code.md"),
        include_str!("../../../README.md"),
    ];
    let all: std::collections::BTreeSet<_> = pages.into_iter().flat_map(snippets).collect();
    assert_eq!(all.len(), 3);
    for snippet in all {
        for program in ["terraform", "terragrunt"] {
            follow(program, snippet);
        }
    }
}

#[test]
fn the_action_installs_only_a_binary_that_fits_its_checksum() {
    let project = Dir::project();
    let text = include_str!("../../../action.yml");
    project
        .write("action.yml", text)
        .run(
            tool("check-jsonschema"),
            "--builtin-schema vendor.github-actions action.yml",
        )
        .ok();
    let (server, variables) = downloads(&project);
    let script = yaml(&project, text)["runs"]["steps"][0]["run"]
        .as_str()
        .unwrap()
        .to_owned();
    let runner = project
        .with("RUNNER_TEMP", project.path.display())
        .with("GITHUB_PATH", "path")
        .with("SERVER", &server.url)
        .with("REPOSITORY", "acme/vend")
        .with("VERSION", "v0.1.0");
    for (checksum, code) in [
        ("0".repeat(64), 1),
        (variables["VEND_SHA256"].clone(), 0),
        (String::new(), 0),
    ] {
        shell(
            runner.with("SHA256", checksum).write("path", ""),
            "-ec",
            &script,
        )
        .exits(code);
        match project.read("path").trim() {
            "" => assert_eq!(code, 1),
            dir => _ = project.run(format!("{dir}/vend"), "--version").ok(),
        }
    }
}
