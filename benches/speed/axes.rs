//! Commands at ten times the pipelines, units, exceptions, tags, versions, stages, calls and changed lines.

use crate::commits::Commits;
use crate::growth::show;
use crate::stacks::STAGES;
use crate::support::Dir;

const REMOTE: &str = "git::https://git.example.invalid/acme/modules.git//vpc";

pub fn lines(count: usize, line: impl Fn(usize) -> String) -> String {
    (0..count).map(|index| line(index) + "\n").collect()
}

fn root(key: &str, source: &str) -> String {
    format!(
        "terraform {{\n  backend \"s3\" {{\n    bucket = \"b\"\n    key = \"{key}\"\n  \
         }}\n}}\nmodule \"vpc\" {{\n  source = \"{source}\"\n}}\n"
    )
}

fn write_root(project: &Dir, dir: &str, source: &str) {
    project.write(&format!("{dir}/main.tf"), root(dir, source));
}

/// Each team has a root in each stage. The last commit moves every dev root to v1.1.0.
pub fn pipelines(teams: usize) -> Dir {
    let project = Dir::project();
    project.write("vend.yaml", "layout: ['teams/{pipeline}-{stage}']\n");
    for (stages, version) in [(&STAGES[..], "v1.0.0"), (&STAGES[..1], "v1.1.0")] {
        for team in 0..teams {
            for stage in stages {
                write_root(
                    &project,
                    &format!("teams/t{team}-{stage}"),
                    &format!("{REMOTE}?ref={version}"),
                );
            }
        }
        project.commit(version);
    }
    project
}

/// Each Terragrunt unit looks its version up in its stage's file. `all` is the expression that reads the file.
fn units(count: usize, file: &str, text: &str, all: &str) -> Dir {
    let project = Dir::project();
    for stage in STAGES {
        project.write(&format!("{stage}/{file}"), text);
        for unit in 0..count {
            let text = format!(
                "locals {{\n  all = {all}\n}}\nterraform {{\n  source = \
                 \"{REMOTE}?ref=${{local.all.u{unit}.version}}\"\n}}\n"
            );
            project.write(&format!("{stage}/u{unit}/terragrunt.hcl"), text);
        }
    }
    project.commit("Start").clone()
}

pub fn units_sharing_yaml(count: usize) -> Dir {
    let text = lines(count, |unit| {
        format!("u{unit}: {{version: v1.0.0, size: small}}")
    });
    units(
        count,
        "versions.yaml",
        &text,
        "yamldecode(file(\"../versions.yaml\"))",
    )
}

fn units_sharing_hcl(count: usize) -> Dir {
    let locals = lines(count, |unit| {
        format!("  u{unit} = {{ version = \"v1.0.0\" }}")
    });
    units(
        count,
        "env.hcl",
        &format!("locals {{\n{locals}}}\n"),
        "read_terragrunt_config(\"../env.hcl\").locals",
    )
}

/// Each root follows a branch, and has an exception of its own for that.
fn exceptions(count: usize) -> Dir {
    let project = Dir::project();
    let listed = lines(count, |team| {
        format!("    - {{rule: branch-pin, stack: 't{team}/*', reason: Known}}")
    });
    project.write("vend.yaml", format!("check:\n  exceptions:\n{listed}"));
    for team in 0..count {
        write_root(
            &project,
            &format!("t{team}/dev"),
            &format!("{REMOTE}?ref=main"),
        );
    }
    project.commit("Start").commit("Change").clone()
}

/// Half of the upstream's tags are releases, and the other half follow them, as `v1.2` follows `v1.2.0`.
fn tags(count: usize) -> Dir {
    let project = Dir::project();
    let upstream = project.repository("upstream");
    let commit = upstream
        .write("vpc/main.tf", "")
        .commit("Start")
        .git("rev-parse HEAD");
    upstream.write(
        ".git/packed-refs",
        lines(count / 2, |minor| {
            format!("{commit} refs/tags/v1.{minor}\n{commit} refs/tags/v1.{minor}.0")
        }),
    );
    for stage in STAGES {
        write_root(
            &project,
            stage,
            &format!("git::file://{}//vpc?ref=v1.0.0", upstream.path.display()),
        );
    }
    project.commit("Start").clone()
}

/// Dev has run every version, one commit each.
fn versions(count: usize) -> Dir {
    let project = Dir::project();
    for stage in STAGES {
        write_root(&project, stage, "../modules/vpc/1.0.0");
    }
    project
        .write("modules/vpc/1.0.0/main.tf", "")
        .commit("Start");
    let mut commits = Commits::default();
    for minor in 1..count {
        let folder = format!("modules/vpc/1.{minor}.0");
        commits.add([
            (format!("{folder}/main.tf"), format!("# {minor}\n")),
            (
                "dev/main.tf".to_owned(),
                root("dev", &format!("../{folder}")),
            ),
        ]);
    }
    commits.import(&project);
    project
}

fn stages(count: usize) -> Dir {
    let project = Dir::project();
    project.write(
        "vend.yaml",
        format!("stages:\n{}", lines(count, |stage| format!("  - s{stage}"))),
    );
    for stage in 0..count {
        for team in 0..10 {
            write_root(
                &project,
                &format!("s{stage}/t{team}"),
                "../../modules/vpc/1.0.0",
            );
        }
    }
    project
        .write("modules/vpc/1.0.0/main.tf", "")
        .write("modules/vpc/1.1.0/main.tf", "# new\n");
    project.commit("Start").commit("Change").clone()
}

/// Every stage runs one module without a pin, which calls many others.
fn local_calls(count: usize) -> Dir {
    let project = Dir::project();
    for stage in STAGES {
        write_root(&project, stage, "../modules/vpc");
    }
    project.write(
        "modules/vpc/main.tf",
        lines(count, |part| {
            format!("module \"p{part}\" {{\n  source = \"../p{part}\"\n}}")
        }),
    );
    for part in 0..count {
        project.write(&format!("modules/p{part}/main.tf"), format!("# {part}\n"));
    }
    project.commit("Start").commit("Change").clone()
}

/// Version 1.1.0 changes the default of every input and an argument of every resource.
fn changed_lines(count: usize) -> Dir {
    let project = Dir::project();
    for stage in STAGES {
        write_root(&project, stage, "../modules/vpc/1.0.0");
    }
    for minor in [0, 1] {
        let block = |index| {
            format!(
                "variable \"v{index}\" {{\n  default = {minor}\n}}\nresource \"null_resource\" \
                 \"r{index}\" {{\n  count = {}\n}}",
                index + minor
            )
        };
        project.write(
            &format!("modules/vpc/1.{minor}.0/main.tf"),
            lines(count / 2, block),
        );
    }
    project.commit("Start").clone()
}

const CHECK: &str = "check --base HEAD~1 --offline";

/// What grows, how a project of some size is made, the smaller size, and the commands to time.
type Axis = (
    &'static str,
    fn(usize) -> Dir,
    usize,
    &'static [&'static str],
);

const AXES: [Axis; 9] = [
    (
        "pipelines",
        pipelines,
        200,
        &[
            "status",
            "rollout vpc@v1.1.0",
            CHECK,
            "history",
            "report --output ../report.html",
            "ready --stack teams/t0-dev",
            "applied --stack teams/t0-dev --dry-run",
        ],
    ),
    (
        "Terragrunt units that read one YAML file",
        units_sharing_yaml,
        200,
        &["status", "check"],
    ),
    (
        "Terragrunt units that read one HCL file",
        units_sharing_hcl,
        200,
        &["status", "check"],
    ),
    (
        "exceptions and findings",
        exceptions,
        500,
        &["check", CHECK],
    ),
    ("upstream tags", tags, 2000, &["outdated", "rollout --all"]),
    (
        "versions",
        versions,
        100,
        &[
            "status",
            CHECK,
            "history",
            "promote vpc --to staging --dry-run",
            "rollback vpc --stage dev --dry-run",
        ],
    ),
    (
        "stages",
        stages,
        20,
        &["status", CHECK, "rollout vpc@1.1.0", "ready --stack s0/t0"],
    ),
    (
        "local calls",
        local_calls,
        100,
        &[
            "adopt vpc@1.0.0 --dry-run",
            "status",
            CHECK,
            "ready --stack dev",
            "applied --stack dev --dry-run",
        ],
    ),
    (
        "changed lines",
        changed_lines,
        1000,
        &[
            "diff vpc 1.0.0 1.1.0",
            "diff vpc 1.0.0 1.1.0 --format markdown",
            "promote vpc --to dev --dry-run",
        ],
    ),
];

pub fn every_axis() {
    let wanted = std::env::var("VEND_BENCH_AXIS").unwrap_or_default();
    for (what, project, size, commands) in
        AXES.into_iter().filter(|(what, ..)| what.contains(&wanted))
    {
        show(what, &project(size), &project(10 * size), commands, |_| {});
    }
}
