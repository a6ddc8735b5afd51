//! The commands that every CI job runs, against `git status` in the same repository.

use std::time::Duration;

use crate::axes::{pipelines, units_sharing_yaml};
use crate::support::Dir;
use crate::{compare, median, peer};

fn time(project: &Dir, line: &str, prepare: impl FnMut()) -> Duration {
    median(7, prepare, || _ = project.vend(line).ok())
}

/// `root` is a root in the first stage, and `next` is the same pipeline's root in the next stage. `file` is a
/// Terraform file of the first root.
pub fn against_git_status(project: &Dir, root: &str, next: &str, file: &str) {
    let git_status = median(7, || {}, || _ = project.git("status --short"));
    let empty_cache = || _ = project.vend("cache clean").ok();
    let forget = || {
        empty_cache();
        project.git("update-ref -d refs/heads/vend-applied");
    };
    let applied = format!("applied --stack {root}");
    compare(
        "`applied --stack`, empty cache",
        time(project, &applied, forget),
        "git status",
        git_status,
    );
    // Whether the next stage may apply or must wait, the work is the same.
    let ready = || {
        assert!(matches!(
            project.vend(&format!("ready --stack {next}")).code,
            Some(0 | 3)
        ));
    };
    compare(
        "`ready --stack`, empty cache",
        median(7, empty_cache, ready),
        "git status",
        git_status,
    );
    project
        .write(file, project.read(file) + "# A change\n")
        .commit("Change");
    let check = || {
        assert!(matches!(
            project.vend("check --base HEAD~1 --offline").code,
            Some(0 | 1)
        ));
    };
    check();
    compare(
        "`check --base`, warm",
        median(5, || {}, check),
        "git status",
        git_status,
    );
}

pub fn generated() {
    let project = pipelines(2000);
    for team in 0..2000 {
        for (stage, file) in crate::stacks::STAGES
            .into_iter()
            .flat_map(|stage| (0..4).map(move |file| (stage, file)))
        {
            project.write(
                &format!("teams/t{team}-{stage}/f{file}.tf"),
                format!("resource \"null_resource\" \"r{file}\" {{\n  count = {team}\n}}\n"),
            );
        }
    }
    project.replace("teams/t0-staging/main.tf", "v1.0.0", "v1.1.0");
    against_git_status(
        project.commit("Grow"),
        "teams/t0-dev",
        "teams/t0-staging",
        "teams/t0-dev/main.tf",
    );
}

/// Each entry of `VEND_BENCH_JOBS` is a clone and the three arguments of [`against_git_status`], with commas between.
pub fn real() {
    for entry in std::env::var("VEND_BENCH_JOBS")
        .iter()
        .flat_map(|entries| entries.split(':'))
    {
        let [clone, root, next, file] = entry.split(',').collect::<Vec<_>>()[..] else {
            panic!("`{entry}` needs four parts")
        };
        let project = Dir::project().beside("copy");
        project.run("cp", &format!("-a {clone}/. .")).ok();
        println!("{clone}");
        against_git_status(project.commit("Start"), root, next, file);
    }
}

/// tflint runs only its two rules about pins. `terragrunt find` reads each unit's configuration for its dependencies.
pub fn peers() {
    let roots = pipelines(100);
    let rules = "--recursive --only terraform_module_pinned_source --only \
                 terraform_module_version --call-module-type none";
    if let Some(theirs) = peer("VEND_BENCH_TFLINT", &roots, rules) {
        compare(
            "`check`, 300 roots",
            time(&roots, "check", || {}),
            "tflint",
            theirs,
        );
    }
    let units = units_sharing_yaml(100);
    if let Some(theirs) = peer(
        "VEND_BENCH_TERRAGRUNT",
        &units,
        "find --dependencies --format json",
    ) {
        compare(
            "`status`, 300 units",
            time(&units, "status", || {}),
            "terragrunt find",
            theirs,
        );
    }
}
