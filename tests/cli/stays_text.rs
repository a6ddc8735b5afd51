//! A version, name or reason with `../`, a leading `-`, quotes or a line break stays text, or is
//! refused.

use serde_json::json;

use crate::fixtures::{A, B, manifest};
use crate::support::rollout::{Host, Pull, set_up};
use crate::support::stand_in::StandIn;
use crate::support::{Dir, Run};

const AWKWARD: [&str; 8] = [
    "../../../x",
    "--upload-pack=touch x",
    "-x",
    "a\"b",
    "a'b",
    "a\nb: c",
    "${file(\"x\")}",
    "<script>|`$(touch x)`",
];

/// Runs a command whose words need no quoting, and checks that nothing beside the project was made.
#[track_caller]
fn vend(project: &Dir, words: &[&str]) -> Run {
    let outside = || {
        project
            .beside("")
            .tree("")
            .into_keys()
            .filter(|path| !path.starts_with("project/") && !path.starts_with("cache/"))
    };
    let before: Vec<String> = outside().collect();
    let output = project
        .command(env!("CARGO_BIN_EXE_vend"))
        .args(words)
        .output()
        .unwrap();
    assert!(
        outside().eq(before) && !project.path.join("x").exists(),
        "{words:?}"
    );
    Run::new(&format!("{words:?}"), &output).omits("panicked")
}

#[test]
fn versions_on_the_command_line() {
    let (atmos, _upstream) = Dir::vendored();
    let plain = Dir::project();
    plain.write(
        "envs/dev/main.tf",
        "module \"vpc\" {\n  source = \"git::file:///nowhere//vpc?ref=1.0.0\"\n}\n",
    );
    for (project, text) in [&atmos, &plain]
        .into_iter()
        .flat_map(|project| AWKWARD.map(|text| (project, text)))
    {
        let before = project.commit("Start").tree("");
        let spec = format!("vpc@{text}");
        for words in [
            &["pull", &spec][..],
            &["update", &spec],
            &["adopt", &spec],
            &[
                "promote",
                &spec,
                "--to",
                "dev",
                "--offline",
                "--hotfix",
                "--reason",
                "r",
            ],
            &["rollback", &spec, "--stage", "dev"],
            &["reject", &spec, "--reason", "r"],
            &["rollout", &spec],
            &["diff", "--", "vpc", text, A],
            &["release", "tag", "--", ".", text],
            &["check", &format!("--base={text}")],
        ] {
            assert!(
                matches!(vend(project, words).code, Some(1 | 2)),
                "{words:?}"
            );
            assert!(
                project.tree("") == before && project.git("tag").is_empty(),
                "{words:?}"
            );
        }
    }
}

#[test]
fn versions_in_a_manifest() {
    for text in AWKWARD {
        let project = Dir::project();
        project.upstream();
        project.replace(
            "vendor.yaml",
            &format!("version: {A}"),
            &format!("version: {}", json!(text)),
        );
        vend(&project, &["pull"]).exits(1).says("vendor.yaml:3");
        assert_eq!(project.list(""), "vendor.yaml");
    }
}

#[test]
fn a_publishers_odd_tag_is_never_taken() {
    let (project, upstream) = Dir::vendored();
    upstream.git("tag 9.0.0+a'$(x)&ref=b");
    project.vend("update vpc").ok().omits("9.0.0");
    assert!(project.read("vendor.yaml").contains("version: 2.0.0"));
}

#[test]
fn names_of_components_stages_and_stacks() {
    for text in AWKWARD {
        let project = Dir::staged(&[]);
        let instance = json!({"metadata": {"component": format!("vpc/{A}")}});
        let stack = json!({"vars": {"stage": text}, "components": {"terraform": {text: instance}}})
            .to_string();
        project
            .write("stacks/a.yaml", &stack)
            .write("vend.yaml", json!({"stages": [text]}).to_string());
        vend(
            &project,
            &[
                "promote",
                &format!("vpc@{B}"),
                &format!("--to={text}"),
                &format!("--reason={text}"),
            ],
        )
        .ok();
        assert_eq!(project.read("stacks/a.yaml"), stack.replace(A, B));
        let record =
            vend(&project, &["history", "--format", "json"]).ok().json()["history"][0].clone();
        assert_eq!(
            [
                &record["stage"],
                &record["instances"][0]["instance"],
                &record["reason"]
            ],
            [text; 3]
        );
        assert_eq!(project.tree(".vend/history/vpc").len(), 1);
        vend(&project, &["check"]).ok();
        vend(&project, &["report", "--output", "-"])
            .ok()
            .omits("<script>|");
        assert!(
            !project
                .read("docs/version-history/vpc.md")
                .contains("<script>|")
        );

        let project = Dir::project();
        let source = format!(
            "component: {}, source: ./src, version: '1', targets: ['out/{{{{.Version}}}}']",
            json!(text)
        );
        project
            .write("src/main.tf", "")
            .write("vendor.yaml", manifest(&[&source]));
        vend(&project, &["pull"]).ok();
        vend(
            &project,
            &["reject", "--reason=r", "--", &format!("{text}@1")],
        );
        vend(&project, &["verify"]).ok();
        assert!(project.tree("").keys().all(|path| {
            [
                "src/",
                "out/1/",
                "vend",
                ".gitattributes",
                ".vend/history/",
                "docs/version-history/",
            ]
            .iter()
            .any(|place| path.starts_with(place))
        }));
    }
}

#[test]
fn a_folder_that_a_ci_job_cannot_name() {
    for name in ["a\nb", "${{ secrets.A }}"] {
        let project = Dir::project().beside(&format!("project/{name}"));
        project
            .write("vend.yaml", "")
            .refuses("init --ci github", "cannot be named in a CI job");
    }
}

#[test]
fn a_stage_in_a_pull_request_and_its_branch() {
    for text in AWKWARD {
        let forge = StandIn::start("github");
        let project = Dir::project().with("TOKEN", forge.token());
        set_up(&project, &forge, "live");
        let stages = json!([{"name": text, "stacks": ["dev/*"]}, "staging", "prod"]);
        project.write(
            "vend.yaml",
            format!("{}stages: {stages}\n", project.read("vend.yaml")),
        );
        project.commit("Name the stage").git("push -q origin main");
        project.vend("rollout vpc@1.1.0 --open").ok().says("Opened");
        let Pull {
            title,
            branch,
            body,
            ..
        } = forge.with_state("live", |forge_state| forge_state.pulls.remove(0));
        assert!(
            title.starts_with("Promote vpc 1.1.0 to ")
                && title.ends_with(" (canary)")
                && !title.contains('\n')
        );
        assert!(
            branch
                .strip_prefix("vend/")
                .unwrap()
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || ".-".contains(c))
        );
        assert!(
            !body.contains("<script>|") && !body.contains("\nb: c"),
            "{body}"
        );
    }
}
