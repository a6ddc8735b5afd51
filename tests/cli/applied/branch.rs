//! The branch that holds receipts.

use super::requiring;
use crate::fixtures::{A, B};
use crate::support::Dir;

fn lines(repository: &Dir) -> usize {
    repository
        .git("grep -h format vend-applied")
        .lines()
        .count()
}

#[test]
fn a_job_pushes_without_touching_its_checkout_or_telling_a_secret() {
    let project = Dir::three_stages();
    let origin = project.commit("Start").with_origin();
    let job = project.job("job").with(
        "CI_JOB_URL",
        "https://u:hunter2@ci.invalid/jobs/7?token=hunter2",
    );
    let index = job.tree(".git").remove("index");
    let receipt = job
        .reads("applied --stack dev/a --push --format json")
        .ok()
        .json()["receipts"][0]
        .clone();
    assert_eq!(
        [&receipt["version"], &receipt["url"], &receipt["commit"]],
        [A, "https://ci.invalid/jobs/7", &job.git("rev-parse HEAD")]
    );
    assert!(job.tree(".git").remove("index") == index);
    assert!(!origin.git("log -p vend-applied").contains("hunter2"));

    let tip = origin.git("rev-parse vend-applied");
    project
        .job("again")
        .vend("applied --stack dev/a --push")
        .ok()
        .says("Nothing to record");
    assert_eq!(origin.git("rev-parse vend-applied"), tip);
}

#[test]
fn a_pin_that_is_not_committed_gets_no_receipt() {
    let project = requiring();
    project
        .take(&["dev"], &[B])
        .refuses("applied --stage dev", "not committed");
    project.vend("applied").exits(2);
    assert_eq!(lines(&project), 3);
}

#[test]
fn jobs_that_push_at_once_all_land() {
    let jobs = if crate::support::is_full_sweep() {
        50
    } else {
        8
    };
    let project = Dir::three_stages();
    for job in 0..jobs {
        project.pin(&format!("dev/s{job}"), A);
    }
    let origin = project.commit("Start").with_origin();
    origin.git("config receive.denyNonFastForwards true");
    let checkouts: Vec<Dir> = (0..jobs)
        .map(|job| {
            if job % 4 == 0 {
                project.clone()
            } else {
                project.job(&format!("job{job}"))
            }
        })
        .collect();
    std::thread::scope(|scope| {
        for (job, checkout) in checkouts.iter().enumerate() {
            scope.spawn(move || {
                checkout
                    .vend(&format!("applied --stack dev/s{job} --push"))
                    .ok()
                    .omits("rewritten")
            });
        }
    });
    assert_eq!(lines(&origin), jobs);
}

#[test]
fn a_lost_network_loses_nothing() {
    let project = Dir::three_stages();
    let origin = project.commit("Start").with_origin();
    let job = project.job("job");
    let url = job.git("remote get-url origin");
    job.git("remote set-url origin file:///nowhere");
    job.vend("applied --stage dev --push")
        .exits(1)
        .says("vend applied --push");
    project.apply("--stage prod --push");
    job.git(&format!("remote set-url origin {url}"));
    job.vend("applied --push").ok();
    assert_eq!(lines(&origin), 2);
}

#[test]
fn without_the_branch_a_stage_waits_until_it_is_fetched() {
    let project = requiring();
    project.move_to("dev", B).with_origin();
    project.apply("--stage dev --push");
    let job = project.job("job");
    job.vend("promote vpc --to staging").exits(3);
    job.git("fetch -q origin vend-applied:refs/remotes/origin/vend-applied");
    job.vend("promote vpc --to staging").ok();
}

#[test]
fn a_rewritten_branch_is_noticed() {
    for is_forced in [true, false] {
        let project = requiring();
        let origin = project.with_origin();
        project.apply("--stage dev --failed --push");
        let commit = origin.git("commit-tree -p vend-applied -m Tidy vend-applied^^{tree}");
        origin.git(&format!(
            "update-ref refs/heads/vend-applied {}",
            if is_forced { "vend-applied^" } else { &commit }
        ));
        project.git("fetch -q origin");
        project.git("branch -qD vend-applied");
        let hint = project
            .refuses("promote vpc --to dev", "was rewritten")
            .stderr;
        project.git(
            hint.split("&& git ")
                .nth(1)
                .unwrap()
                .split(" &&")
                .next()
                .unwrap(),
        );
        project
            .apply("--push")
            .vend("status")
            .omits("was rewritten")
            .says("apply failed");
    }
}

#[test]
fn a_receipt_that_cannot_be_read_stops_all_but_a_way_out() {
    for (line, cause) in [("{\"format\": 2}", "upgrade vend"), ("<<<<<<<", "damaged")] {
        let project = requiring();
        project
            .move_to("dev", B)
            .apply("--stage dev")
            .git("worktree add -q ../receipts vend-applied");
        project
            .beside("receipts")
            .write("receipts/other.jsonl", line)
            .commit("Edit");
        project.refuses("promote vpc --to staging", cause);
        project.refuses("check", cause);
        project.vend("rollback vpc --stage dev").ok();
    }
}

#[test]
fn a_stale_clone_does_not_take_a_failure_for_a_repeat() {
    let project = requiring();
    project.move_to("dev", B).with_origin();
    project
        .apply("--stage dev --failed --push")
        .job("retry")
        .apply("--stage dev --push");
    project
        .apply("--stage dev --failed")
        .apply("--push")
        .refuses("promote vpc --to staging", "failed");
}

#[test]
fn a_partial_clone_can_record() {
    let project = requiring();
    let origin = project.with_origin();
    origin.git("config uploadpack.allowFilter true");
    project.apply("--push").git(&format!(
        "clone -q --filter=blob:none file://{} ../job",
        origin.path.display()
    ));
    project.beside("job").apply("--stage dev --failed --push");
    assert_eq!(lines(&origin), 4);
}
