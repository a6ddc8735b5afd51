//! Git sources, from git's own smart HTTP server.

use std::os::unix::fs::{PermissionsExt, symlink};
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::fixtures::{A, B, C, manifest};
use crate::support::{Dir, Reply, Server};

fn served() -> (Dir, Dir, Server) {
    let project = Dir::project();
    let upstream = project.upstream();
    let server = Server::git(upstream.path.parent().unwrap());
    (project, upstream, server)
}

fn source(project: &Dir, url: &str, reference: &str) {
    project.write(
        "vendor.yaml",
        manifest(&[&format!(
            "component: vpc, source: 'git::{url}/upstream//vpc?ref={reference}', targets: [out]"
        )]),
    );
}

#[test]
fn all_versions_come_in_one_batch_without_other_blobs() {
    let (project, upstream, server) = served();
    let noise: Vec<u8> = (0..200_000_u32)
        .flat_map(|n| {
            n.wrapping_mul(2_654_435_761)
                .rotate_left(n % 31)
                .to_le_bytes()
        })
        .collect();
    upstream.write("big.bin", noise).release("3.0.0");
    let targets = [A, B, C, "3.0.0"]
        .map(|version| format!("{{path: 'out/{{{{.Version}}}}', version: {version}}}"))
        .join(", ");
    project
        .write(
            "vendor.yaml",
            manifest(&[&format!(
                "source: 'git::{}/upstream//vpc?ref={{{{.Version}}}}', targets: [{targets}]",
                server.url
            )]),
        )
        .vend("pull")
        .ok();
    let log = server.take_log();
    assert_eq!(log.len(), 5);
    assert!(log.iter().map(|(_, size)| size).sum::<usize>() < 10_000);

    // With no git on the path and the server's log empty, nothing was run or asked.
    project.with("PATH", "/nowhere").reads("pull").ok();
    project
        .remove("out")
        .with("PATH", "/nowhere")
        .vend("pull")
        .ok();
    assert_eq!(
        (
            server.take_log().len(),
            project.read(&format!("out/{B}/main.tf"))
        ),
        (0, format!("# {B}\n"))
    );
}

#[test]
fn branches_and_commits() {
    let (project, upstream, server) = served();
    upstream.git(&format!("branch team/topic {B}"));
    upstream.git(&format!("tag -a annotated -m note {A}"));
    let untagged = upstream
        .write("vpc/main.tf", "# loose\n")
        .commit("Loose")
        .git("rev-parse HEAD");
    upstream.write("vpc/main.tf", "# head\n").commit("Head");
    for (reference, expected) in [
        ("team/topic", B),
        ("annotated", A),
        (&untagged, "loose"),
        ("", "head"),
        (&untagged[..8], "loose"),
    ] {
        source(project.drop_cache(), &server.url, reference);
        project.vend("pull").ok();
        assert_eq!(
            project.read("out/main.tf"),
            format!("# {expected}\n"),
            "{reference}"
        );
    }
}

#[test]
fn a_branch_moves_only_on_refresh() {
    let (project, upstream, server) = served();
    source(&project, &server.url, "main");
    project.vend("pull").ok();
    upstream.write("vpc/main.tf", "new").commit("New");
    project
        .remove("out")
        .drop_cache()
        .vend("pull")
        .ok()
        .omits("MOVED");
    assert_eq!(project.read("out/main.tf"), format!("# {C}\n"));
    project.vend("pull --refresh").ok();
    assert_eq!(project.read("out/main.tf"), "new");
}

#[test]
fn servers_without_filters_or_with_the_old_protocol() {
    for (filters, old_protocol) in [(false, false), (false, true), (true, true)] {
        let (project, upstream, _) = served();
        let root = upstream.path.parent().unwrap().to_owned();
        let server = Server::start(move |request| {
            let mut request = request.clone();
            request
                .headers
                .retain(|name, _| !old_protocol || name != "git-protocol");
            Reply::git(&root, &request, filters)
        });
        source(&project, &server.url, B);
        project.vend("pull").ok();
        assert_eq!(project.read("out/main.tf"), format!("# {B}\n"));
    }
}

#[test]
fn links_submodules_and_modes() {
    let (project, upstream, server) = served();
    project
        .repository("library")
        .write("lib.tf", "library")
        .commit("Library");
    upstream.git("submodule add -q ../library vpc/lib");
    upstream
        .write("shared/context.tf", "shared")
        .write("vpc/run.sh", "");
    std::fs::set_permissions(
        upstream.path.join("vpc/run.sh"),
        PermissionsExt::from_mode(0o755),
    )
    .unwrap();
    for (target, link) in [
        ("../shared/context.tf", "context.tf"),
        ("../shared", "dir"),
        ("../../home/.gitconfig", "leak"),
        ("/etc/hostname", "absolute"),
        ("..", "loop"),
    ] {
        symlink(target, upstream.path.join("vpc").join(link)).unwrap();
    }
    upstream.release("v3");
    source(&project, &server.url, "v3");
    project.vend("pull").ok().says("skipped the symlink `leak`");
    assert_eq!(
        project.list("out"),
        "README.md context.tf dir/context.tf lib/lib.tf main.tf run.sh"
    );
    assert!(!project.path.join("out/context.tf").is_symlink());
    assert_eq!(
        [
            project.read("out/context.tf"),
            project.read("out/lib/lib.tf")
        ],
        ["shared", "library"]
    );
    assert_ne!(
        project
            .path
            .join("out/run.sh")
            .metadata()
            .unwrap()
            .permissions()
            .mode()
            & 0o100,
        0
    );
}

#[test]
fn an_lfs_pointer_is_not_vendored() {
    let (project, upstream, server) = served();
    upstream
        .write(
            "vpc/big.zip",
            "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n",
        )
        .release("v3");
    source(&project, &server.url, "v3");
    project.refuses("pull", "`big.zip`").says("LFS");
}

#[test]
fn credentials_in_the_address_are_used_and_kept_nowhere() {
    let (project, upstream, _) = served();
    let root = upstream.path.parent().unwrap().to_owned();
    let server = Server::start(move |request| {
        match request.headers.get("authorization").map(String::as_str) {
            Some("Basic bWU6czNjcmV0") => Reply::git(&root, request, true),
            _ => Reply::new(401, "").header("WWW-Authenticate", "Basic realm=\"x\""),
        }
    });
    project.git("config --global credential.helper store");
    source(
        &project,
        &format!("http://me:{{{{env \"TOKEN\"}}}}@{}", server.host),
        B,
    );
    project
        .with("TOKEN", "wr0ng")
        .refuses("pull -v", "cannot fetch from")
        .omits("wr0ng");
    let trace = project.beside("home").path.join("trace");
    project
        .with("TOKEN", "s3cret")
        .with("GITHUB_TOKEN", "other")
        .with("GIT_TRACE", trace.display())
        .vend("pull -v")
        .ok()
        .omits("s3cret");
    let holders: Vec<_> = project
        .beside("")
        .tree("")
        .into_iter()
        .filter(|(_, bytes)| crate::support::text(bytes).contains("s3cret"))
        .map(|(name, _)| name)
        .collect();
    assert_eq!(holders, Vec::<String>::new());
}

#[test]
fn a_token_does_not_follow_a_rewritten_address() {
    let (project, _upstream, _) = served();
    let server =
        Server::start(|_| Reply::new(401, "").header("WWW-Authenticate", "Basic realm=\"x\""));
    project.git(&format!(
        "config --global url.{}/.insteadOf https://github.com/",
        server.url
    ));
    source(&project, "https://github.com/acme", B);
    project
        .with("GITHUB_TOKEN", "s3cret")
        .refuses("pull", "cannot fetch from");
    let log = server.take_log();
    assert!(
        !log.is_empty()
            && log
                .iter()
                .all(|(request, _)| !request.headers.contains_key("authorization"))
    );
}

#[test]
fn passing_faults_are_retried() {
    let (project, upstream, _) = served();
    let root = upstream.path.parent().unwrap().to_owned();
    let seen = AtomicUsize::new(0);
    let server = Server::start(move |request| {
        if seen.fetch_add(1, Ordering::Relaxed) < 2 {
            Reply::new(503, "")
        } else {
            Reply::git(&root, request, true)
        }
    });
    source(&project, &server.url, B);
    project.vend("pull").ok().says("trying again");
}

#[test]
fn a_damaged_cache_is_fetched_again() {
    for damaged in [".pack", ".idx", "config", "shallow"] {
        let (project, _upstream, server) = served();
        source(&project, &server.url, B);
        project.vend("pull").ok();
        let cache = project.beside("cache");
        for (name, bytes) in cache
            .tree("")
            .into_iter()
            .filter(|(name, _)| name.ends_with(damaged))
        {
            cache.remove(&name).write(
                &name,
                bytes.iter().map(|byte| byte ^ 0x55).collect::<Vec<_>>(),
            );
        }
        project.remove("out").vend("pull").ok();
        assert_eq!(project.read("out/main.tf"), format!("# {B}\n"), "{damaged}");
    }
}
