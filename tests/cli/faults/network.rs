//! Bad replies and a damaged cache are retried, repaired or reported. Wrong bytes are never
//! installed.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use serde_json::json;
use sha2::{Digest, Sha256};

use super::harm::Harm;
use crate::fixtures::{A, manifest, tar, tgz};
use crate::support::{Dir, Reply, Request, Server};

fn wanting(project: &Dir, source: &str) -> Dir {
    let fields = format!(
        "component: m, source: '{source}', retry: {{initial_delay: 1ms, max_attempts: 3}}, \
         targets: [out]"
    );
    project
        .write("vendor.yaml", manifest(&[&fields]))
        .with("VEND_TIMEOUT", 2)
}

/// Harms each reply of a pull in turn. `source` has `HOST` where the server's address goes.
fn each_reply_harmed(
    project: &Dir,
    source: &str,
    good: impl Fn(&Request) -> Reply + Send + Sync + 'static,
) {
    let good = Arc::new(good);
    std::thread::scope(|scope| {
        for &harm in Harm::swept() {
            let good = good.clone();
            let name = format!("{harm:?}");
            let project = project.repository(&name).with(
                "VEND_CACHE_DIR",
                project.beside(&format!("{name}-cache")).path.display(),
            );
            scope.spawn(move || {
                for victim in 0.. {
                    let good = good.clone();
                    let seen = AtomicUsize::new(0);
                    let server = Server::start(move |request| {
                        if seen.fetch_add(1, Relaxed) == victim {
                            harm.done_to(good(request))
                        } else {
                            good(request)
                        }
                    });
                    let project = wanting(&project, &source.replace("HOST", &server.host));
                    let run = project.vend("pull");
                    let harmed = server.take_log().len() > victim;
                    if run.code != Some(0) {
                        assert!(
                            !harm.is_retried(),
                            "{harm:?} reply {victim} is not retried:\n{}",
                            run.stderr
                        );
                        run.exits(1).says("hint: ");
                        assert_eq!(project.list(""), "vendor.yaml");
                        project.vend("pull").ok();
                    }
                    assert_eq!(
                        project.read("out/main.tf"),
                        format!("# {A}\n"),
                        "{harm:?} reply {victim}"
                    );
                    project.remove("out").remove("vend.lock");
                    if !harmed {
                        assert!(victim > 0);
                        break;
                    }
                }
            });
        }
    });
}

#[test]
fn a_download() {
    let archive = tgz(&[("main.tf", &format!("# {A}\n"))]);
    each_reply_harmed(&Dir::project(), "http://HOST/m.tgz", move |_| {
        Reply::new(200, &archive)
    });
}

#[test]
fn a_git_fetch() {
    let project = Dir::project();
    let root = project.upstream().beside("").path;
    each_reply_harmed(
        &project,
        &format!("git::http://HOST/upstream//vpc?ref={A}"),
        move |request| Reply::git(&root, request, true),
    );
}

fn digest(bytes: impl AsRef<[u8]>) -> String {
    format!("sha256:{}", hex::encode(Sha256::digest(bytes)))
}

/// An OCI registry with one layer, which goes by its title.
fn image(request: &Request) -> Reply {
    let layer = format!("# {A}\n");
    let titled = json!({"digest": digest(&layer), "annotations": {"org.opencontainers.image.title": "main.tf"}});
    let manifest = json!({"schemaVersion": 2, "layers": [titled]}).to_string();
    let body = if request.path.contains("/manifests/") {
        manifest
    } else {
        layer
    };
    Reply::new(200, &body).header("Docker-Content-Digest", &digest(&body))
}

#[test]
fn an_image() {
    each_reply_harmed(&Dir::project(), "oci://HOST/m:1.0.0", image);
}

#[test]
fn a_corrupt_manifest_that_still_parses_is_refused_and_not_kept() {
    let is_first = AtomicBool::new(true);
    let server = Server::start(move |request| {
        let mut reply = image(request);
        if is_first.swap(false, Relaxed) {
            reply.body = crate::support::text(&reply.body)
                .replace("main.tf", "main.tx")
                .into();
        }
        reply
    });
    let project = wanting(&Dir::project(), &format!("oci://{}/m:1.0.0", server.host));
    project.refuses("pull", "does not match its digest");
    project.vend("pull").ok();
    assert_eq!(project.list("out"), "main.tf");
}

#[test]
fn a_registry_module() {
    let archive = tgz(&[("main.tf", &format!("# {A}\n"))]);
    each_reply_harmed(
        &Dir::project(),
        "tfr://HOST/acme/vpc/aws?version=1.0.0",
        move |request| match request.path.as_str() {
            "/.well-known/terraform.json" => Reply::new(200, r#"{"modules.v1": "/m/"}"#),
            "/m/acme/vpc/aws/1.0.0/download" => Reply::new(200, r#"{"location": "/m.tgz"}"#),
            "/m.tgz" => Reply::new(200, &archive),
            _ => Reply::new(404, ""),
        },
    );
}

#[test]
fn a_list_of_versions_that_is_foreign_or_endless_does_not_pass_for_the_whole() {
    let update = |source: &str, list: fn() -> Reply, cause: &str| {
        let server = Server::start(move |request| match request.path.as_str() {
            "/.well-known/terraform.json" => Reply::new(200, r#"{"modules.v1": "/m/"}"#),
            _ => list(),
        });
        let project = Dir::project();
        let source = source.replace("HOST", &server.host);
        let fields = format!(
            "component: m, source: '{source}{{{{.Version}}}}', version: 1.0.0, targets: [out]"
        );
        project
            .write("vendor.yaml", manifest(&[&fields]))
            .refuses("update", cause)
    };
    for source in ["oci://HOST/m:", "tfr://HOST/acme/vpc/aws?version="] {
        update(
            source,
            || Harm::Foreign.done_to(Reply::new(200, "")),
            "did not answer as its protocol says",
        );
        update(
            source,
            || Reply::new(200, "null"),
            "did not answer as its protocol says",
        );
    }
    let endless =
        || Reply::new(200, r#"{"tags": ["1.0.0"]}"#).header("Link", "<?last=1.0.0>; rel=\"next\"");
    update("oci://HOST/m:", endless, "past 1000 pages");
}

#[test]
fn a_fault_that_lasts_is_named() {
    let causes = [
        "broke off",
        "timed out after 1s",
        "cannot unpack",
        "status 429",
        "cannot unpack",
    ];
    for (harm, cause) in Harm::ALL.into_iter().zip(causes) {
        let server = Server::start(move |_| harm.done_to(Reply::new(200, tgz(&[("main.tf", "")]))));
        wanting(&Dir::project(), &format!("{}/m.tgz", server.url))
            .with("VEND_TIMEOUT", 1)
            .refuses("pull", cause);
    }
}

#[test]
fn a_long_wait_is_reported_and_not_sat_out() {
    for asked in ["86400", "Fri, 31 Dec 2100 23:59:59 GMT"] {
        let server = Server::start(move |_| Reply::new(429, "").header("Retry-After", asked));
        wanting(&Dir::project(), &format!("{}/a.tf", server.url))
            .refuses("pull", "asks for a wait of");
        assert_eq!(server.take_log().len(), 1);
    }
}

#[test]
fn a_tar_that_is_cut_between_files_is_refused_and_not_kept() {
    let whole = tar(&[("a.tf", "a"), ("b.tf", "b")]);
    let cut = AtomicBool::new(true);
    let server = Server::start(move |_| {
        Reply::new(
            200,
            if cut.swap(false, Relaxed) {
                &whole[..1024]
            } else {
                &whole
            },
        )
    });
    let project = wanting(&Dir::project(), &format!("{}/m.tar", server.url));
    project.refuses("pull", "cut short");
    project.refuses("pull --offline", "is not in the cache");
    project.vend("pull").ok();
    assert_eq!(project.list("out"), "a.tf b.tf");
}

#[test]
fn each_file_of_the_cache_damaged_in_turn() {
    let project = Dir::project();
    project.upstream();
    let server = Server::start(|_| Reply::new(200, tgz(&[("main.tf", "archived")])));
    let archive = format!(
        "    - {{source: '{}/m.tgz', targets: [components/archive]}}\n",
        server.url
    );
    project
        .write("vendor.yaml", project.read("vendor.yaml") + &archive)
        .vend("pull")
        .ok();
    let vendored = project.tree("");
    let cache = project.beside("cache");
    let sound = cache.tree("");
    for (file, bytes) in &sound {
        let flipped = |at: usize| {
            bytes
                .iter()
                .enumerate()
                .map(|(index, byte)| byte ^ u8::from(index == at))
                .collect()
        };
        let damages: [Option<Vec<u8>>; 6] = [
            None,
            Some(Vec::new()),
            Some(bytes[..bytes.len() / 2].to_vec()),
            Some(flipped(bytes.len() / 3)),
            // In a pack's index, the first object's name and the last one's offset.
            Some(flipped(1040)),
            Some(flipped(bytes.len().saturating_sub(45))),
        ];
        for (kind, damage) in damages.iter().enumerate() {
            cache.remove("store-v1");
            for (name, bytes) in sound.iter().filter(|(name, _)| *name != file) {
                cache.write(name, bytes);
            }
            if let Some(bytes) = damage {
                cache.write(file, bytes);
            }
            // Without the lock nothing but the cache's own checks stands between damage and the
            // project.
            project
                .remove("components")
                .remove("vend.lock")
                .remove(".gitattributes");
            if project.vend("pull --offline").omits("panicked").code != Some(0) {
                assert_eq!(project.list(""), "vendor.yaml", "{file}, damage {kind}");
                let run = project.vend("pull");
                assert_eq!(run.code, Some(0), "{file}, damage {kind}:\n{}", run.stderr);
            }
            assert!(project.tree("") == vendored, "{file}, damage {kind}");
        }
    }
}
