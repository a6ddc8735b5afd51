//! Every guide runs.

use std::path::Path;

use crate::fixtures::{ATMOS, S3};
use crate::support::Dir;
use crate::support::guide::follow;
use crate::support::stand_in::StandIn;
use crate::support::trains::Team;

const STAGES: [&str; 3] = ["dev", "staging", "prod"];
const HOW_TO: &str = include_str!("../../../docs/guides/how-to.md");

/// A repository with `vpc` at each tag, which stands in for an address.
fn publish(project: &Dir, name: &str, address: &str, tags: &[&str]) {
    let upstream = project.repository(name);
    upstream.write("vpc/variables.tf", "variable \"name\" {}\n");
    for tag in tags {
        upstream
            .write("vpc/main.tf", format!("# {tag}\n"))
            .release(tag);
    }
    let path = upstream.path.display();
    project.git(&format!(
        "config --global url.file://{path}.insteadOf https://{address}"
    ));
}

fn with_modules() -> Dir {
    let project = Dir::project();
    let tags = ["1.0.0", "1.1.0", "1.1.1", "1.2.0", "1.3.0"];
    publish(&project, "upstream", "github.com/acme/modules.git", &tags);
    project
}

/// Three Atmos stacks that run one vendored folder.
fn atmos() -> Dir {
    let project = with_modules();
    project.write(
        "vendor.yaml",
        "spec:\n  sources:\n    - component: vpc\n      source: \
         github.com/acme/modules.git//vpc?ref={{.Version}}\n      version: 1.0.0\n      targets: \
         [components/terraform/vpc]\n",
    );
    let named = "stacks: {name_pattern: '{stage}-{environment}', ";
    project.write("atmos.yaml", ATMOS.replace("stacks: {", named));
    project.write(
        "stacks/catalog/vpc.yaml",
        format!("{S3}components:\n  terraform:\n    vpc: {{}}\n"),
    );
    for stage in STAGES {
        let stack = format!("import: [catalog/vpc]\nvars: {{stage: {stage}, environment: ue1}}\n");
        project.write(&format!("stacks/{stage}/ue1.yaml"), stack);
    }
    project.vend("pull").ok();
    project.commit("Start");
    project
}

fn adopted() -> Dir {
    let project = atmos();
    project.vend("init").ok();
    project.commit("Set up").vend("adopt vpc").ok();
    project.commit("Adopt vpc");
    project
}

/// One of `examples`, before it has settings.
fn example(name: &str) -> Dir {
    let project = Dir::project();
    publish(
        &project,
        "upstream",
        "git.example.com/acme/modules.git",
        &["v1.0.0", "v1.1.0"],
    );
    let example = Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("examples")
        .join(name);
    project
        .run("cp", &format!("-r \"{}/.\" .", example.display()))
        .ok();
    project.remove("vend.yaml").commit("Start");
    project
}

fn section<'a>(page: &'a str, title: &str) -> &'a str {
    page.split("\n## ")
        .find(|section| section.starts_with(title))
        .unwrap()
}

fn pins(project: &Dir) -> [String; 3] {
    STAGES.map(|stage| project.on(stage))
}

#[test]
fn the_readme() {
    let readme = include_str!("../../../README.md");
    let (for_atmos, for_terraform) = readme.split_once("### Remote pins").unwrap();
    let project = atmos();
    follow(&project, for_atmos);
    assert_eq!(pins(&project), ["1.1.0", "1.0.0", "1.0.0"]);
    let project = example("plain");
    follow(&project, for_terraform);
    assert_eq!(pins(&project), ["- v1.1.0", "- v1.0.0", "- v1.0.0"]);
}

#[test]
fn getting_started_with_atmos() {
    let guide = include_str!("../../../docs/guides/atmos.md");
    let (adopting, from_scratch) = guide.split_once("## A new component").unwrap();
    follow(&atmos(), adopting);
    follow(&with_modules(), from_scratch);
}

#[test]
fn getting_started_with_terraform() {
    let project = example("plain");
    follow(&project, include_str!("../../../docs/guides/terraform.md"));
    assert_eq!(
        pins(&project),
        ["1.1.0 v1.1.0", "1.0.0 v1.1.0", "1.0.0 v1.0.0"]
    );
}

#[test]
fn getting_started_with_terragrunt() {
    let project = example("terragrunt");
    follow(&project, include_str!("../../../docs/guides/terragrunt.md"));
    assert_eq!(pins(&project), ["v1.1.0", "v1.0.0", "v1.0.0"]);
}

#[test]
fn the_timeline_of_lockstep() {
    let project = adopted();
    project.vend("pull vpc@1.1.0 vpc@1.2.0 vpc@1.3.0").ok();
    let week = section(include_str!("../../../docs/concepts/lockstep.md"), "A week");
    let rows: Vec<&str> = week
        .lines()
        .filter(|row| row.contains("| `vend "))
        .collect();
    assert_eq!(rows.len(), 12);
    for row in rows {
        let cells: Vec<&str> = row
            .split('|')
            .map(|cell| cell.trim_matches([' ', '`']))
            .collect();
        let is_refused = cells[6].starts_with("Refused");
        project
            .vend(&cells[2]["vend ".len()..])
            .exits(is_refused.into());
        assert_eq!(pins(project.commit("Go on")), cells[3..6], "{row}");
    }
}

#[test]
fn day_to_day() {
    let project = adopted();
    for section in include_str!("../../../docs/guides/day-to-day.md")
        .split("\n## ")
        .skip(1)
    {
        follow(project.commit("Go on"), section);
    }
    assert_eq!(pins(&project), ["1.3.0", "1.3.0", "1.3.0 1.3.0"]);
    assert!(
        project
            .read("audit.csv")
            .contains("Open security group,hotfix")
    );
}

#[test]
fn how_to_record_applies() {
    let project = adopted();
    let origin = project.beside("origin");
    origin.git("init -q --bare");
    project.git(&format!("remote add origin {}", origin.path.display()));
    follow(
        &project,
        include_str!("../../../docs/guides/record-applies.md"),
    );
    assert!(
        origin
            .git("show vend-applied:receipts/dev-ue1.jsonl")
            .contains("1.1.0")
    );
}

#[test]
fn how_to_run_trains() {
    let forge = StandIn::start("github");
    let team = Team::start(&Dir::project(), &forge, &[("net", &["db", "vpc"])]);
    team.release("db", "1.1.0");
    team.release("vpc", "1.1.0");
    follow(&team.project, section(HOW_TO, "Run release trains"));
    assert!(team.pull_for("net/dev").is_some());
}

#[test]
fn how_to_patch_a_module() {
    let project = adopted();
    follow(&project, section(HOW_TO, "Patch a module"));
    assert!(
        project
            .read("components/terraform/vpc/1.1.0+p1/variables.tf")
            .contains("Flow logs")
    );
}

#[test]
fn how_to_work_air_gapped() {
    let project = adopted();
    let (outside, inside) = section(HOW_TO, "Work air-gapped")
        .split_once("### Inside")
        .unwrap();
    let (committed, from_the_cache) = inside.split_once("If you do not commit").unwrap();
    follow(&project, outside);
    follow(project.remove("../upstream").remove("../cache"), committed);
    follow(project.remove("components"), from_the_cache);
    project.vend("verify").ok();
}

#[test]
fn how_to_change_upstream() {
    let project = adopted();
    publish(&project, "fork", "github.com/acme/fork.git", &["0.1.0"]);
    follow(&project, section(HOW_TO, "Change upstream"));
    project
        .vend("promote vpc --to staging")
        .ok()
        .says("to 0.1.0");
}

#[test]
fn how_to_undo_an_adoption() {
    let project = adopted();
    let states = || -> Vec<_> {
        project
            .instances()
            .iter()
            .map(|found| found["state"].clone())
            .collect()
    };
    let before = states();
    follow(&project, section(HOW_TO, "Undo an adoption"));
    assert_eq!(states(), before);
}
