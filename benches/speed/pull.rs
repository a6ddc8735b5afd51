//! `pull` against a shallow clone and a copy for each source, over smart HTTP on loopback.

use std::time::Duration;

use sha2::{Digest, Sha256};

use crate::commits::Commits;
use crate::support::{Dir, Reply, Server};
use crate::{atmos, compare, cost, median};

const SOURCES: usize = 40;
const TAGS: usize = 12;

struct Source {
    url: String,
    subdir: String,
    tag: String,
}

/// About 4 kB of text that compresses as code does.
fn code(seed: &str) -> String {
    (0..60)
        .map(|line| {
            format!(
                "variable \"v_{}\" {{ type = string, default = null }}\n",
                &hex::encode(Sha256::digest(format!("{seed}{line}")))[..24]
            )
        })
        .collect()
}

fn fill(repository: &Dir, dir: &str, seed: &str) {
    for file in 0..10 {
        repository.write(&format!("{dir}/f{file}.tf"), code(&format!("{seed}{file}")));
    }
}

/// 250 modules of 10 files, of which 10 change with each tag.
fn generated_monorepo(project: &Dir) -> Dir {
    let repository = project.repository("served/modules.git");
    for tag in 0..TAGS {
        for module in (0..250).filter(|module| tag == 0 || module % 25 == tag) {
            fill(
                &repository,
                &format!("modules/m{module}"),
                &format!("{module}.{tag}."),
            );
        }
        repository.release(&format!("1.{tag}.0"));
    }
    repository.git("gc -q");
    repository
}

/// Spreads `count` modules over the newest tags.
fn sources_of(repository: &Dir, url: &str, count: usize, chosen: Option<String>) -> Vec<Source> {
    let listed = chosen.unwrap_or_else(|| repository.git("tag --sort=-v:refname"));
    let tags: Vec<&str> = listed.split_whitespace().take(TAGS).collect();
    let modules: Vec<String> = tags
        .iter()
        .map(|tag| repository.git(&format!("ls-tree -d --name-only {tag} modules/")))
        .collect();
    let shared: Vec<&str> = modules[0]
        .lines()
        .filter(|module| {
            modules
                .iter()
                .all(|others| others.lines().any(|other| other == *module))
        })
        .collect();
    (0..count)
        .map(|index| Source {
            url: url.to_owned(),
            subdir: shared[index % shared.len()].to_owned(),
            tag: tags[index % tags.len()].to_owned(),
        })
        .collect()
}

fn write_manifest(project: &Dir, sources: &[Source]) {
    let entry = |(index, Source { url, subdir, tag }): (usize, &Source)| {
        format!(
            "    - {{component: c{index}, source: \
             'git::{url}//{subdir}?ref={{{{.Version}}}}&depth=1', version: '{tag}', targets: \
             ['out/c{index}/{{{{.Version}}}}']}}\n"
        )
    };
    project.write(
        "vendor.yaml",
        format!(
            "spec:\n  sources:\n{}",
            sources.iter().enumerate().map(entry).collect::<String>()
        ),
    );
}

fn clear(dir: &Dir, names: &[&str]) {
    for name in names.iter().filter(|name| dir.path.join(name).exists()) {
        dir.remove(name);
    }
}

fn bytes_served(server: &Server) -> usize {
    server.take_log().iter().map(|(_, size)| size).sum()
}

/// Takes away all that a pull has left.
pub fn unpull(project: &Dir) {
    clear(project, &["out", "vend.lock", "../cache"]);
}

fn cold(project: &Dir, runs: usize) -> Duration {
    median(
        runs,
        || unpull(project),
        || _ = project.vend("pull -q").ok(),
    )
}

/// Times both methods, and checks that they wrote the same files.
fn race(project: &Dir, server: &Server, sources: &[Source]) -> Duration {
    const RUNS: usize = 7;
    let other = project.beside("baseline");
    let clone_and_copy = |(index, source): (usize, &Source)| {
        other.git(&format!(
            "clone -q --depth 1 --branch {} {} stage",
            source.tag, source.url
        ));
        std::fs::create_dir_all(other.path.join(format!("out/c{index}"))).unwrap();
        other
            .run(
                "cp",
                &format!("-r stage/{} out/c{index}/{}", source.subdir, source.tag),
            )
            .ok();
        other.remove("stage");
    };
    let baseline = median(
        1,
        || {},
        || {
            for source in sources.iter().enumerate() {
                clone_and_copy(source);
            }
        },
    );
    let baseline_bytes = bytes_served(server);
    write_manifest(project, sources);
    let time = cold(project, RUNS);
    assert!(
        project.tree("out") == other.tree("out"),
        "the two methods wrote different files"
    );
    compare("cold", time, "clone and copy", baseline);
    println!(
        "  bytes: {:.2}% of its {:.1} MB, for {} files",
        100.0 * (bytes_served(server) / RUNS) as f64 / baseline_bytes as f64,
        baseline_bytes as f64 / 1e6,
        project.tree("out").len()
    );
    time
}

/// With `VEND_BENCH_REPOSITORY`, a real repository that keeps its modules under `modules/`.
pub fn monorepo() {
    let project = Dir::project();
    let repository = match std::env::var("VEND_BENCH_REPOSITORY") {
        Ok(path) => {
            std::os::unix::fs::symlink(path, project.beside("served").path.join("modules.git"))
                .unwrap();
            project.beside("served/modules.git")
        }
        Err(_) => generated_monorepo(&project),
    };
    let server = Server::git(&project.beside("served").path);
    let sources = sources_of(
        &repository,
        &format!("{}/modules.git", server.url),
        SOURCES,
        std::env::var("VEND_BENCH_TAGS").ok(),
    );
    let time = race(&project, &server, &sources);

    cold(&project, 1);
    server.take_log();

    let copy = median(
        15,
        || clear(&project, &["../copy"]),
        || _ = project.run("cp", "-r out ../copy").ok(),
    );
    compare(
        "warm cache, empty targets",
        median(
            15,
            || clear(&project, &["out"]),
            || _ = project.vend("pull -q").ok(),
        ),
        "cp -r",
        copy,
    );
    let idle = median(
        15,
        || {},
        || _ = project.with("PATH", "/nowhere").vend("pull -q").ok(),
    );
    println!(
        "  nothing to do: {idle:.1?}, with no git on the path and {} requests",
        server.take_log().len()
    );

    // Atmos refuses `git::http://`, so git redirects an HTTPS address for it.
    let peer = project.repository("atmos");
    peer.git(&format!(
        "config --global url.{}/.insteadOf https://modules.test/",
        server.url
    ));
    peer.write(
        "vendor.yaml",
        project
            .read("vendor.yaml")
            .replace(&server.url, "https://modules.test"),
    )
    .write("atmos.yaml", "base_path: ./\n");
    if let Some(theirs) = atmos(&peer, "vendor pull") {
        assert!(
            project.tree("out") == peer.tree("out"),
            "Atmos wrote different files"
        );
        compare("cold", time, "atmos vendor pull", theirs);
    }
}

pub fn repositories() {
    let project = Dir::project();
    let root = project.beside("served").path;
    let server = Server::start(move |request| {
        std::thread::sleep(Duration::from_millis(50));
        Reply::git(&root, request, true)
    });
    let create = |index: usize| {
        let repository = project.repository(&format!("served/m{index}"));
        fill(&repository, "src", &index.to_string());
        repository.release("1.0.0").git("gc -q");
        Source {
            url: format!("{}/m{index}", server.url),
            subdir: "src".into(),
            tag: "1.0.0".into(),
        }
    };
    race(
        &project,
        &server,
        &(0..SOURCES).map(create).collect::<Vec<_>>(),
    );
}

pub fn sources() {
    let project = Dir::project();
    let repository = generated_monorepo(&project);
    let server = Server::git(&project.beside("served").path);
    let [few, many] = [SOURCES, 10 * SOURCES].map(|count| {
        write_manifest(
            &project,
            &sources_of(
                &repository,
                &format!("{}/modules.git", server.url),
                count,
                None,
            ),
        );
        cold(&project, 5)
    });
    compare("400 sources, cold", many, "40", few);
    unpull(&project);
    println!("  memory: {} MB", cost(&project, "pull").megabytes);
}

/// A project that vendors the folder `big` of a repository, which holds this many small files.
pub fn with_large_source(files: usize) -> Dir {
    let project = Dir::project();
    let repository = project.repository("served/big");
    repository.commit("Start");
    let mut commits = Commits::default();
    commits.add((0..files).map(|file| {
        (
            format!("big/d{}/f{file}.json", file / 100),
            file.to_string(),
        )
    }));
    commits.import(&repository);
    repository.git("tag 1.0.0");
    let source = Source {
        url: format!("file://{}", repository.path.display()),
        subdir: "big".into(),
        tag: "1.0.0".into(),
    };
    write_manifest(&project, &[source]);
    project
}

pub fn large_source() {
    let project = with_large_source(50_000);
    let other = project.beside("baseline");
    let clone = format!(
        "clone -q file://{} clone",
        project.beside("served/big").path.display()
    );
    let baseline = median(3, || clear(&other, &["clone"]), || _ = other.git(&clone));
    compare(
        "50,000 files, cold",
        cold(&project, 3),
        "git clone",
        baseline,
    );
    assert!(
        project.beside("project/out/c0/1.0.0").tree("")
            == other.beside("baseline/clone/big").tree(""),
        "the two methods wrote different files"
    );
}
