//! Folders with a home, a cache and a git identity of their own, so that nothing of the machine's
//! leaks in.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::{Arc, LazyLock};

use serde_json::Value;

use super::text;

#[derive(Clone)]
pub struct Dir {
    pub path: PathBuf,
    sandbox: Arc<tempfile::TempDir>,
    variables: Vec<(String, String)>,
}

/// Nothing listens on this port, so no request can leave the machine.
const DEAD_PROXY: &str = "http://127.0.0.1:9";

/// Git, a C compiler, and what their scripts and the tests' own scripts call.
const PROGRAMS: &str = "as awk basename bash cat cc chmod cp cut date dirname echo env expr false \
                        git git-receive-pack git-upload-pack grep gzip head kill ld ln ls mkdir \
                        mkfifo mktemp mv nohup printf pwd rm sed seq sh sleep sort tail tar tee \
                        test touch tr true uname wc";

/// The PATH of every test: a folder of links to [`PROGRAMS`] alone. An `atmos` or a `terraform` that
/// the developer has installed therefore changes no result. The service tests start servers, which
/// need the system's own programs.
pub fn programs() -> &'static Path {
    static FOLDER: LazyLock<PathBuf> = LazyLock::new(|| {
        let path = std::env::var_os("PATH").unwrap();
        let mut hasher = DefaultHasher::new();
        (&path, PROGRAMS).hash(&mut hasher);
        let folder =
            Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("programs-{:x}", hasher.finish()));
        fs::create_dir_all(&folder).unwrap();
        for name in PROGRAMS.split_whitespace() {
            let mut places = std::env::split_paths(&path).map(|dir| dir.join(name));
            if let Some(program) = places.find(|program| program.is_file()) {
                // Another test process may have made the link first.
                let _ = std::os::unix::fs::symlink(program, folder.join(name));
            }
        }
        folder
    });
    if env!("CARGO_CRATE_NAME") == "services" {
        Path::new("/usr/local/bin:/usr/bin:/bin:/usr/sbin")
    } else {
        &FOLDER
    }
}

impl Dir {
    /// An empty git repository in a new sandbox.
    pub fn project() -> Self {
        let sandbox = Arc::new(tempfile::tempdir().unwrap());
        let top = Self {
            path: sandbox.path().canonicalize().unwrap(),
            sandbox,
            variables: Vec::new(),
        };
        top.write(
            "home/.gitconfig",
            "[user]\nname = Tester\nemail = tester@example.invalid\n[init]\ndefaultBranch = \
             main\n[maintenance]\nauto = false\n[protocol \"file\"]\nallow = always\n",
        );
        top.repository("project")
    }

    /// Another folder of the same sandbox.
    pub fn beside(&self, name: &str) -> Self {
        let dir = Self {
            path: self.sandbox.path().canonicalize().unwrap().join(name),
            ..self.clone()
        };
        fs::create_dir_all(&dir.path).unwrap();
        dir
    }

    pub fn repository(&self, name: &str) -> Self {
        let dir = self.beside(name);
        dir.git("init -q");
        dir
    }

    pub fn with(&self, name: &str, value: impl ToString) -> Self {
        let mut dir = self.clone();
        dir.variables.push((name.to_owned(), value.to_string()));
        dir
    }

    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) -> &Self {
        let path = self.path.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
        self
    }

    pub fn link(&self, path: &str, target: &str) -> &Self {
        let path = self.path.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::os::unix::fs::symlink(target, path).unwrap();
        self
    }

    #[track_caller]
    pub fn read(&self, path: &str) -> String {
        fs::read_to_string(self.path.join(path)).unwrap_or_else(|error| panic!("{path}: {error}"))
    }

    #[track_caller]
    pub fn replace(&self, path: &str, from: &str, to: &str) -> &Self {
        let text = self.read(path);
        assert!(text.contains(from), "{path} lacks {from:?}:\n{text}");
        self.write(path, text.replace(from, to))
    }

    pub fn remove(&self, path: &str) -> &Self {
        let path = self.path.join(path);
        fs::remove_dir_all(&path)
            .or_else(|_| fs::remove_file(&path))
            .unwrap();
        self
    }

    /// Every file below `dir` outside `.git`, with its bytes.
    pub fn tree(&self, dir: &str) -> BTreeMap<String, Vec<u8>> {
        let root = self.path.join(dir);
        let mut files = BTreeMap::new();
        let mut pending = vec![root.clone()];
        while let Some(dir) = pending.pop() {
            for path in fs::read_dir(dir)
                .into_iter()
                .flatten()
                .map(|entry| entry.unwrap().path())
            {
                match path.strip_prefix(&root).unwrap().to_str().unwrap() {
                    _ if path == self.path.join(".git") => {}
                    _ if path.is_dir() && !path.is_symlink() => pending.push(path),
                    name => _ = files.insert(name.to_owned(), fs::read(&path).unwrap_or_default()),
                }
            }
        }
        files
    }

    /// The names of those files, with spaces between.
    pub fn list(&self, dir: &str) -> String {
        self.tree(dir).into_keys().collect::<Vec<_>>().join(" ")
    }

    pub fn command(&self, program: impl AsRef<Path>) -> Command {
        let top = self.sandbox.path();
        // With a whole path the standard library can spawn the program without forking the large test
        // process, which took a quarter of the tests' time.
        let path = self
            .variables
            .iter()
            .rfind(|(name, _)| name == "PATH")
            .map_or(programs().as_os_str(), |(_, path)| path.as_ref());
        let mut places = std::env::split_paths(path).map(|dir| dir.join(&program));
        let found = places
            .find(|place| place.is_file())
            .filter(|_| program.as_ref().components().count() == 1);
        let mut command = Command::new(found.as_deref().unwrap_or(program.as_ref()));
        command
            .current_dir(&self.path)
            .env_clear()
            .env("PATH", programs())
            .env("http_proxy", DEAD_PROXY)
            .env("https_proxy", DEAD_PROXY)
            .env("no_proxy", "127.0.0.1,localhost,::1")
            .env("HOME", top.join("home"));
        command
            .env("VEND_CACHE_DIR", top.join("cache"))
            .env("GIT_CONFIG_NOSYSTEM", "1")
            .env("GIT_TEST_FSYNC", "0")
            .envs(self.variables.clone());
        command
    }

    /// Runs a program. `line` is split at spaces outside double quotes.
    pub fn run(&self, program: impl AsRef<Path>, line: &str) -> Run {
        let words = line.split('"').enumerate().flat_map(|(index, part)| {
            if index % 2 == 1 {
                vec![part]
            } else {
                part.split_whitespace().collect()
            }
        });
        let output = self
            .command(&program)
            .args(words)
            .output()
            .unwrap_or_else(|error| panic!("{}: {error}", program.as_ref().display()));
        Run::new(line, &output)
    }

    pub fn vend(&self, line: &str) -> Run {
        self.run(env!("CARGO_BIN_EXE_vend"), line)
    }

    #[track_caller]
    pub fn git(&self, line: &str) -> String {
        self.run("git", line).ok().stdout.trim().to_owned()
    }

    pub fn commit(&self, message: &str) -> &Self {
        self.git("add -A");
        self.git(&format!("commit -q --allow-empty -m \"{message}\""));
        self
    }

    pub fn release(&self, tag: &str) -> &Self {
        self.commit(tag).git(&format!("tag -f {tag}"));
        self
    }

    /// Sets this repository to sign its commits, with a program that stands in for gpg.
    pub fn sign_commits(&self) -> &Self {
        let tools = self.beside("tools");
        let script = "#!/bin/sh\ncat >/dev/null\nprintf '\\n[GNUPG:] SIG_CREATED \\n' >&2\nprintf \
                      '%s\\n' '-----BEGIN PGP SIGNATURE-----' signed '-----END PGP \
                      SIGNATURE-----'\n";
        tools.write("gpg", script).run("chmod", "+x gpg").ok();
        self.git(&format!("config gpg.program {}/gpg", tools.path.display()));
        self.git("config commit.gpgSign true");
        self
    }
}

pub struct Run {
    line: String,
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

/// A count of slow work shows only where the machine is busy.
fn without_counts(stderr: &str) -> String {
    let is_count = |line: &str| {
        let words: Vec<&str> = line.split_whitespace().collect();
        matches!(words[..], [.., work, done, "of", total]
            if work.ends_with(':') && done.parse::<usize>().is_ok() && total.parse::<usize>().is_ok())
    };
    stderr
        .split_inclusive('\n')
        .filter(|line| !is_count(line))
        .collect()
}

impl Run {
    pub fn new(line: &str, output: &Output) -> Self {
        Self {
            line: line.to_owned(),
            code: output.status.code(),
            stdout: text(&output.stdout),
            stderr: without_counts(&text(&output.stderr)),
        }
    }

    #[track_caller]
    fn require(self, holds: bool, expected: &str) -> Self {
        assert!(
            holds,
            "`{}`: expected {expected}; it exited with {:?}\n--- stdout\n{}--- stderr\n{}",
            self.line, self.code, self.stdout, self.stderr
        );
        self
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        let holds = self.code == Some(code);
        self.require(holds, &format!("exit {code}"))
    }

    #[track_caller]
    pub fn ok(self) -> Self {
        self.exits(0)
    }

    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        let holds = self.stdout.contains(text) || self.stderr.contains(text);
        self.require(holds, &format!("{text:?}"))
    }

    #[track_caller]
    pub fn omits(self, text: &str) -> Self {
        let holds = !self.stdout.contains(text) && !self.stderr.contains(text);
        self.require(holds, &format!("no {text:?}"))
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        let document: Value = serde_json::from_str(&self.stdout)
            .unwrap_or_else(|error| panic!("{error}:\n{}{}", self.stdout, self.stderr));
        assert_eq!(document["schema"], 1);
        let manual = concat!(
            include_str!("../../docs/reference/json.md"),
            include_str!("../../docs/reference/json-documents.md"),
            include_str!("../../docs/reference/files.md")
        );
        let mut keys = BTreeSet::new();
        keys_of(&document, &mut keys);
        keys.retain(|key| !manual.contains(&format!("`{key}`")));
        assert!(
            keys.is_empty(),
            "docs/reference/json.md lacks {keys:?} of `{}`",
            self.line
        );
        document
    }
}

fn keys_of<'a>(value: &'a Value, keys: &mut BTreeSet<&'a String>) {
    keys.extend(value.as_object().into_iter().flat_map(|map| map.keys()));
    let children = value
        .as_array()
        .into_iter()
        .flatten()
        .chain(value.as_object().into_iter().flat_map(|map| map.values()));
    for child in children {
        keys_of(child, keys);
    }
}
