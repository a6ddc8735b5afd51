//! Bad replies and a damaged cache are retried, repaired or reported. Wrong bytes are never installed.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use crate::fixtures::{A, manifest, tar, tgz};
use crate::support::{Dir, Reply, Request, Server};

#[derive(Clone, Copy, Debug)]
enum Harm {
    Cut,
    Stalled,
    Corrupt,
    RateLimited,
}

impl Harm {
    const ALL: [Self; 4] = [Self::Cut, Self::Stalled, Self::Corrupt, Self::RateLimited];

    fn done_to(self, mut reply: Reply) -> Reply {
        let length = reply.body.len();
        match self {
            Self::Cut => {
                reply.body.truncate(length / 2);
                reply.header("Content-Length", &length.to_string())
            }
            Self::Stalled => {
                reply.body.truncate(length / 2);
                reply.stalling()
            }
            Self::Corrupt => {
                reply.body[length * 3 / 4] ^= 0x55;
                reply
            }
            Self::RateLimited => Reply::new(429, "").header("Retry-After", "0"),
        }
    }
}

fn wanting(project: &Dir, source: &str) -> Dir {
    let fields =
        format!("component: m, source: '{source}', retry: {{initial_delay: 1ms, max_attempts: 3}}, targets: [out]");
    project.write("vendor.yaml", manifest(&[&fields])).with("VEND_TIMEOUT", 2)
}

/// Harms each reply of a pull in turn. `source` has `URL` where the server's address goes.
fn each_reply_harmed(project: &Dir, source: &str, good: impl Fn(&Request) -> Reply + Send + Sync + 'static) {
    let good = Arc::new(good);
    std::thread::scope(|scope| {
        for harm in Harm::ALL {
            let (good, name) = (good.clone(), format!("{harm:?}"));
            let project = project
                .repository(&name)
                .with("VEND_CACHE_DIR", project.beside(&format!("{name}-cache")).path.display());
            scope.spawn(move || {
                for victim in 0.. {
                    let (good, seen) = (good.clone(), AtomicUsize::new(0));
                    let server = Server::start(move |request| {
                        if seen.fetch_add(1, Relaxed) == victim { harm.done_to(good(request)) } else { good(request) }
                    });
                    let project = wanting(&project, &source.replace("URL", &server.url));
                    let run = project.vend("pull");
                    let harmed = server.take_log().len() > victim;
                    if run.code != Some(0) {
                        assert!(
                            matches!(harm, Harm::Corrupt),
                            "{harm:?} reply {victim} is not retried:\n{}",
                            run.stderr
                        );
                        run.exits(1).says("hint: ");
                        assert_eq!(project.list(""), "vendor.yaml");
                        project.vend("pull").ok();
                    }
                    assert_eq!(project.read("out/main.tf"), format!("# {A}\n"), "{harm:?} reply {victim}");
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
    each_reply_harmed(&Dir::project(), "URL/m.tgz", move |_| Reply::new(200, &archive));
}

#[test]
fn a_git_fetch() {
    let project = Dir::project();
    let root = project.upstream().beside("").path;
    each_reply_harmed(&project, &format!("git::URL/upstream//vpc?ref={A}"), move |request| {
        Reply::git(&root, request, true)
    });
}

#[test]
fn a_fault_that_lasts_is_named() {
    let causes = ["broke off", "stalled", "cannot unpack", "status 429"];
    for (harm, cause) in Harm::ALL.into_iter().zip(causes) {
        let server = Server::start(move |_| harm.done_to(Reply::new(200, tgz(&[("main.tf", "")]))));
        wanting(&Dir::project(), &format!("{}/m.tgz", server.url)).with("VEND_TIMEOUT", 1).refuses("pull").says(cause);
    }
}

#[test]
fn a_long_wait_is_reported_and_not_sat_out() {
    for asked in ["86400", "Fri, 31 Dec 2100 23:59:59 GMT"] {
        let server = Server::start(move |_| Reply::new(429, "").header("Retry-After", asked));
        wanting(&Dir::project(), &format!("{}/a.tf", server.url)).refuses("pull").says("asks for a wait of");
        assert_eq!(server.take_log().len(), 1);
    }
}

#[test]
fn a_tar_that_is_cut_between_files_is_refused_and_not_kept() {
    let (whole, cut) = (tar(&[("a.tf", "a"), ("b.tf", "b")]), AtomicBool::new(true));
    let server =
        Server::start(move |_| Reply::new(200, if cut.swap(false, Relaxed) { &whole[..1024] } else { &whole }));
    let project = wanting(&Dir::project(), &format!("{}/m.tar", server.url));
    project.refuses("pull").says("cut short");
    project.refuses("pull --offline");
    project.vend("pull").ok();
    assert_eq!(project.list("out"), "a.tf b.tf");
}

#[test]
fn each_file_of_the_cache_damaged_in_turn() {
    let project = Dir::project();
    project.upstream();
    let server = Server::start(|_| Reply::new(200, tgz(&[("main.tf", "archived")])));
    let archive = format!("    - {{source: '{}/m.tgz', targets: [components/archive]}}\n", server.url);
    project.write("vendor.yaml", project.read("vendor.yaml") + &archive).vend("pull").ok();
    let (vendored, cache) = (project.tree(""), project.beside("cache"));
    let sound = cache.tree("");
    for (file, bytes) in &sound {
        let flipped = |at: usize| bytes.iter().enumerate().map(|(index, byte)| byte ^ u8::from(index == at)).collect();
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
            sound.iter().filter(|(name, _)| *name != file).for_each(|(name, bytes)| _ = cache.write(name, bytes));
            damage.iter().for_each(|bytes| _ = cache.write(file, bytes));
            // Without the lock nothing but the cache's own checks stands between damage and the project.
            project.remove("components").remove("vend.lock");
            if project.vend("pull --offline").omits("panicked").code != Some(0) {
                assert_eq!(project.list(""), "vendor.yaml", "{file}, damage {kind}");
                let run = project.vend("pull");
                assert_eq!(run.code, Some(0), "{file}, damage {kind}:\n{}", run.stderr);
            }
            assert!(project.tree("") == vendored, "{file}, damage {kind}");
        }
    }
}
