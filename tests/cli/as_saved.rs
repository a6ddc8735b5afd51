//! Files and folders as editors and people leave them give the clean result, or a message that
//! names the cause.

use serde_json::Value;

use crate::fixtures::{A, ATMOS, B, C, S3};
use crate::support::Dir;

/// Every kind of file that vend reads, with B in dev.
fn whole(project: &Dir) {
    project.upstream();
    project
        .write("atmos.yaml", ATMOS)
        .write("stacks/catalog/backend.yaml", S3);
    project.write(
        "vend.yaml",
        "stages:\n  - dev\n  - name: prod\nlockstep: every-version\n",
    );
    for stage in ["dev", "prod"] {
        let instance =
            format!("    vpc:\n      metadata:\n        name: vpc\n        component: vpc/{A}\n");
        project.write(
            &format!("stacks/{stage}/a.yaml"),
            format!("import:\n  - catalog/backend\ncomponents:\n  terraform:\n{instance}"),
        );
    }
    project.vend("pull").ok();
    project.vend(&format!("pull vpc@{B}")).ok();
    project.take(&["dev"], &[B]).commit("Start");
}

/// The main job, and where it leaves each instance.
#[track_caller]
fn main_job(project: &Dir) -> Vec<Value> {
    for line in [
        "check",
        &format!("pull vpc@{C}"),
        "promote vpc --to prod",
        "promote vpc --to dev",
        "verify",
        "check",
    ] {
        project.vend(line).ok();
    }
    assert_eq!(
        project.vend("history vpc --format json").json()["history"]
            .as_array()
            .unwrap()
            .len(),
        5
    );
    let kept = |instance: &Value| ["stage", "version", "state"].map(|key| instance[key].clone());
    project.instances().iter().flat_map(kept).collect()
}

const FILES: [&str; 8] = [
    "vendor.yaml",
    "atmos.yaml",
    "vend.yaml",
    "stacks/prod/a.yaml",
    "stacks/catalog/backend.yaml",
    "vend.lock",
    ".vend/history/vpc/dev.jsonl",
    "docs/version-history/vpc.md",
];

type Habit = fn(&str) -> String;

const HABITS: [Habit; 4] = [
    |text| format!("\u{feff}{text}"),
    |text| text.replace('\n', "\r\n"),
    |text| text.replace('\n', "  \n"),
    |text| text.trim_end().to_owned(),
];

/// Text saved as UTF-16, each way with what its refusal says. Without a mark it is UTF-8 that no
/// parser takes.
fn utf16(text: &str) -> [(Vec<u8>, &'static str); 3] {
    let marked = format!("\u{feff}{text}");
    [
        (
            marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            "not valid UTF-8",
        ),
        (
            marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
            "not valid UTF-8",
        ),
        (
            text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            "error",
        ),
    ]
}

fn clean_result() -> Vec<Value> {
    let project = Dir::project();
    whole(&project);
    main_job(&project)
}

#[test]
fn marks_line_ends_and_spaces_make_no_difference() {
    let clean = clean_result();
    for habit in HABITS {
        let project = Dir::project();
        whole(&project);
        for file in &FILES {
            project.write(file, habit(&project.read(file)));
        }
        let stack = project.read("stacks/prod/a.yaml");
        assert_eq!(main_job(&project), clean);
        assert_eq!(project.read("stacks/prod/a.yaml"), stack.replace(A, B));
        project.commit("Move").vend("check --base HEAD").ok();
    }
}

#[test]
fn terraform_files_keep_their_habits() {
    let root =
        format!("module \"vpc\" {{\n  source  = \"acme/vpc/aws\"\n  version = \"{A}\"\n}}\n");
    let promote = format!("promote vpc@{B} --to dev --offline");
    for habit in HABITS {
        let project = Dir::project();
        project
            .write("envs/dev/main.tf", habit(&root))
            .write("envs/dev/empty.tf", "")
            .vend(&promote)
            .ok();
        assert_eq!(project.read("envs/dev/main.tf"), habit(&root).replace(A, B));
    }
    for (bytes, cause) in utf16(&root) {
        let project = Dir::project();
        project
            .write("envs/dev/main.tf", &root)
            .write("envs/prod/main.tf", bytes);
        project.refuses(&promote, cause).says("envs/prod/main.tf");
    }
}

#[test]
fn a_file_in_utf_16_is_refused_by_name() {
    let project = Dir::project();
    whole(&project);
    for file in &FILES[..7] {
        let text = project.read(file);
        for (bytes, cause) in utf16(&text) {
            project
                .write(file, bytes)
                .refuses("check", cause)
                .says(file);
        }
        project.write(file, text);
    }
}

#[test]
fn empty_files_are_empty_or_named() {
    let project = Dir::project();
    whole(&project);
    for nothing in ["", "\n", "# later\n", "---\n", "\u{feff}"] {
        project
            .write("vend.yaml", nothing)
            .write("stacks/dev/new.yaml", nothing);
        assert_eq!(project.on("dev"), B, "{nothing:?}");
        project
            .write("vendor.yaml", nothing)
            .refuses("pull", "vendor.yaml")
            .says("spec.sources");
        project.git("restore vendor.yaml");
        project
            .write("vend.lock", nothing)
            .refuses("pull", "the lock is damaged");
        project.git("restore vend.lock");
    }
}

#[test]
fn the_short_extension_works_or_is_named() {
    let project = Dir::project();
    whole(&project);
    for file in ["vendor", "atmos", "stacks/prod/a", "stacks/catalog/backend"] {
        project.git(&format!("mv {file}.yaml {file}.yml"));
    }
    assert_eq!(main_job(&project), clean_result());
    project.git("mv vend.yaml vend.yml");
    project.refuses("status", "vend.yml").says("rename");
}

#[test]
fn vendored_files_that_git_converted_are_named() {
    let (project, _upstream) = Dir::vendored();
    project
        .commit("Start")
        .remove("components")
        .git("-c core.autocrlf=true restore .");
    for line in ["verify", "pull", "check"] {
        project
            .refuses(line, "only in their line ends")
            .says(".gitattributes");
    }
    project
        .write(".gitattributes", "components/** -text\n")
        .remove("components")
        .git("-c core.autocrlf=true restore components");
    project.vend("verify").ok();
}

#[test]
fn stages_in_any_letter_case() {
    let project = Dir::staged(&[("DEV/a", A), ("Staging/a", A), ("PRODUCTION/a", A)]);
    project.refuses(&format!("promote vpc@{B} --to Prod"), "has not run");
    project
        .take(&["Dev", "STG", "prod"], &[B])
        .vend("rollback vpc --stage PROD")
        .ok();
    assert_eq!(
        ["dev", "staging", "prod"].map(|stage| project.on(stage)),
        [B, B, A]
    );
    project
        .write("vend.yaml", "stages: [Dev, STAGING, Prod]")
        .vend("history vpc --stage prod")
        .ok()
        .says("rollback");
    project
        .take(&["dev"], &[C])
        .refuses(&format!("promote vpc@{C} --to prod"), "has not run");
    assert_eq!(
        project.list(".vend/history/vpc"),
        "dev.jsonl prod.jsonl staging.jsonl"
    );
    project.vend("history --sync").ok();
    project.vend("check").ok();
}

#[test]
fn dates_in_any_spelling_that_cannot_be_misread() {
    let project = Dir::three_stages();
    let at = |day: &str| project.vend(&format!("history --at \"{day}\" --format json"));
    let end_of_day = at("2024-03-05").ok().json()["at"].clone();
    for day in [
        "2024/03/05",
        "2024.3.5",
        "2024-3-5",
        "March 5, 2024",
        "5 Mar 2024",
        "5 march 2024",
        " 2024-03-05 ",
    ] {
        assert_eq!(at(day).ok().json()["at"], end_of_day, "{day}");
    }
    assert_eq!(
        at("2024-03-05 14:00").ok().json()["at"],
        at("2024-03-05T15:00:00+01:00").ok().json()["at"]
    );
    for day in ["03/05/2024", "24-03-05", "2024-02-30"] {
        at(day).exits(2).says("2026-03-31");
    }
}

#[test]
fn odd_folders_worktrees_and_projects_below_the_top() {
    let clean = clean_result();
    let top = Dir::project().repository("équipe d'infra");
    let below = top.beside("équipe d'infra/平台 live");
    whole(&below);
    top.git("worktree add -q --detach \"../other tree\"");
    for project in [below, top.beside("other tree/平台 live")] {
        assert_eq!(main_job(&project), clean);
        project.commit("Move").vend("check --base HEAD~1").ok();
        project
            .pin("prod/a", C)
            .pin("dev/a", A)
            .refuses("check --base HEAD", "abandoned-version");
    }
}

#[test]
fn a_stage_outside_the_order_keeps_its_own_history() {
    let project = Dir::staged(&[("dev/a", A), ("play/a", A)]);
    project.write(
        "vend.yaml",
        "stages: [dev, {name: development, ordered: false, stacks: ['play/*']}]",
    );
    project
        .vend(&format!("promote vpc@{B} --to development --reason trial"))
        .ok();
    project.replace("vend.yaml", "development", "Development");
    project
        .vend("history vpc --stage development")
        .ok()
        .says("trial");
    project.vend("history vpc --stage dev").ok().omits("trial");
}

#[test]
fn a_page_that_is_not_utf_8_hides_no_other_finding() {
    let project = Dir::three_stages();
    project.take(&["dev"], &[B]).pin("prod/a", "7");
    project.write("docs/version-history/vpc.md", b"caf\xe9\n");
    project
        .vend("check")
        .exits(1)
        .says("not valid UTF-8")
        .says("missing-folder");
}

#[test]
fn a_hand_written_history_that_yields_nothing_is_named() {
    let project = Dir::three_stages();
    project.write("docs/version-history.md", b"#\0 \0V\0P\0C\0");
    project
        .vend("history --sync")
        .ok()
        .says("no line of this page");
}

#[test]
fn a_byte_order_mark_on_one_side_of_a_conflict_is_no_damage() {
    let project = Dir::three_stages();
    project.take(&["dev"], &[B]);
    let file = ".vend/history/vpc/dev.jsonl";
    let line = project.read(file);
    project.write(
        file,
        format!("<<<<<<< a\n\u{feff}{line}=======\n{line}>>>>>>> b\n"),
    );
    project.vend("history --sync").ok();
    assert_eq!(project.read(file), line);
}
