//! Many commands at once, on one project or one cache.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use crate::fixtures::{A, B, C, manifest};
use crate::support::{Dir, Server};

fn all_land(jobs: &[(Dir, String)]) {
    std::thread::scope(|scope| {
        for (dir, line) in jobs {
            scope.spawn(|| dir.vend(line).ok());
        }
    });
}

#[test]
fn eight_promotions_in_one_file() {
    let project = Dir::project();
    let names = ["a", "b", "c", "d", "e", "f", "g", "h"];
    let mut stack = "components:\n  terraform:\n".to_owned();
    for name in names {
        project
            .write(&format!("components/terraform/{name}/1/main.tf"), "")
            .write(&format!("components/terraform/{name}/2/main.tf"), "");
        stack += &format!("    {name}: {{metadata: {{component: {name}/1}}}}\n");
    }
    project.write("stacks/dev.yaml", &stack);
    all_land(&names.map(|name| (project.clone(), format!("promote {name} --to dev"))));
    assert_eq!(project.read("stacks/dev.yaml"), stack.replace("/1", "/2"));
}

#[test]
fn eight_different_commands_on_one_project() {
    let (project, upstream) = Dir::vendored();
    upstream
        .write("vpc/main.tf", "# 3.0.0\n")
        .release("3.0.0")
        .write("vpc/main.tf", "# 4.0.0\n")
        .release("4.0.0");
    project.pin("dev/b", A).vend(&format!("pull vpc@{B}")).ok();
    let lines = [
        format!("pull vpc@{C}"),
        "pull vpc@3.0.0".into(),
        "pull vpc@4.0.0".into(),
        format!("promote vpc@{B} --to dev --stack dev/a"),
        format!("promote vpc@{B} --to dev --stack dev/b"),
        format!("reject vpc@{A} --reason old"),
        "verify".into(),
        "cache clean".into(),
    ];
    all_land(&lines.map(|line| (project.clone(), line)));
    assert_eq!(project.on("dev"), format!("{B} {B}"));
    for version in [A, B, C, "3.0.0", "4.0.0"] {
        assert!(
            project
                .read("vend.lock")
                .contains(&format!("components/terraform/vpc/{version}"))
        );
    }
    project.vend("verify").ok();
    project
        .vend("history vpc")
        .ok()
        .says("dev/a")
        .says("dev/b")
        .says("old");
}

#[test]
fn eight_projects_on_one_cache_that_is_being_cleaned() {
    let first = Dir::project();
    let upstream = first.upstream();
    let server = Server::git(upstream.path.parent().unwrap());
    let file = Server::start(|_| crate::support::Reply::new(200, "shared"));
    let versions = || [A, B, C].into_iter().cycle().take(8);
    let mut jobs = Vec::new();
    for (index, version) in versions().enumerate() {
        let project = first.repository(&format!("project-{index}"));
        let from_git = format!(
            "component: vpc, source: 'git::{}/upstream//vpc?ref={version}', targets: [vpc]",
            server.url
        );
        project.write(
            "vendor.yaml",
            manifest(&[
                &from_git,
                &format!("source: '{}/a.tf', targets: [file]", file.url),
            ]),
        );
        jobs.push((project, "pull".to_owned()));
    }
    all_land(&[&jobs[..4], &[(first, "cache clean".to_owned())], &jobs[4..]].concat());
    for ((project, _), version) in jobs.iter().zip(versions()) {
        assert_eq!(project.read("vpc/main.tf"), format!("# {version}\n"));
        assert_eq!(project.read("file/a.tf"), "shared");
    }
}

#[test]
fn a_command_that_waits_says_for_what() {
    let (project, _upstream) = Dir::vendored();
    let copy = project
        .beside("cache/store-v1/git")
        .path
        .read_dir()
        .unwrap()
        .next()
        .unwrap()
        .unwrap()
        .path();
    let holders = [
        (project.path.clone(), "this project"),
        (project.beside("cache").path, "the cache"),
        (copy, "the cached copy of"),
    ];
    for (dir, what) in holders {
        let held = std::fs::File::open(dir).unwrap();
        held.lock().unwrap();
        let mut command = project.command(env!("CARGO_BIN_EXE_vend"));
        let mut child = command
            .args(["pull", "--refresh"])
            .stdout(Stdio::null())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let mut said = BufReader::new(child.stderr.take().unwrap())
            .lines()
            .map(Result::unwrap);
        assert!(said.any(|line| line.contains(&format!(
            "waiting for another vend command to finish with {what}"
        ))));
        assert!(child.try_wait().unwrap().is_none());
        held.unlock().unwrap();
        assert!(child.wait().unwrap().success());
    }
}
