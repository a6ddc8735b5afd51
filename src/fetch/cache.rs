//! The cache that all projects of one user share.
//!
//! ```text
//! store-v1/git/NAME-HASH/   a bare, shallow, partial repository per remote
//! store-v1/blobs/SHA256     downloads, checked against their name when read
//! store-v1/notes/HASH       small facts by key, such as what a name last stood for
//! store-v1/histories/HASH/  what git's history showed, for one project
//! ```

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use crate::model::{Diagnostic, Digest, Environment, Observer, Result};
use crate::sys::fs;
use crate::sys::lock::{Access, DirLock};

/// The cache's folder may be one that holds other things, so everything lives in this subfolder.
const STORE: &str = "store-v1";

/// The cache, locked against cleaning from its first use.
pub struct Cache<'a> {
    dir: Option<PathBuf>,
    observer: &'a dyn Observer,
    /// Held from first use, so that cleaning waits for this command.
    in_use: OnceLock<Result<DirLock>>,
}

impl<'a> Cache<'a> {
    pub fn new(environment: &Environment, observer: &'a dyn Observer) -> Self {
        let chosen = environment
            .get("VEND_CACHE_DIR")
            .and_then(|dir| std::path::absolute(dir).ok());
        Self {
            dir: chosen.or_else(|| Some(dirs::cache_dir()?.join("vend"))),
            observer,
            in_use: OnceLock::new(),
        }
    }

    pub fn dir(&self) -> Result<PathBuf> {
        self.dir.clone().ok_or_else(|| {
            Diagnostic::error("there is no home folder to keep the cache in")
                .hint("set VEND_CACHE_DIR")
                .into()
        })
    }

    fn lock(&self, access: Access) -> Result<DirLock> {
        let dir = self.dir()?;
        fs::create_dirs(&dir).map_err(|error| {
            error.map(|problem| problem.hint("or set VEND_CACHE_DIR to another folder"))
        })?;
        DirLock::acquire(&dir, access, "the cache", self.observer)
    }

    pub(super) fn place(&self, kind: &str, name: &str) -> Result<PathBuf> {
        self.in_use
            .get_or_init(|| self.lock(Access::Read))
            .as_ref()
            .map_err(Clone::clone)?;
        Ok(self.dir()?.join(STORE).join(kind).join(name))
    }

    /// Empties the cache, and says how many bytes that freed.
    pub fn clean(&self, dry_run: bool) -> Result<u64> {
        let _lock = self.lock(Access::Write)?;
        let store = self.dir()?.join(STORE);
        let size = size_of(&store);
        if !dry_run {
            fs::remove(&store)?;
        }
        Ok(size)
    }

    pub(super) fn git_dir(&self, url: &str) -> Result<PathBuf> {
        let name = url
            .trim_end_matches('/')
            .rsplit(['/', ':'])
            .next()
            .unwrap_or_default()
            .trim_end_matches(".git");
        let name: String = name
            .chars()
            .filter(|c| c.is_ascii_alphanumeric() || *c == '-')
            .take(40)
            .collect();
        self.place("git", &format!("{name}-{}", Digest::of(url).short()))
    }

    pub(super) fn blob(&self, digest: &Digest) -> Option<Vec<u8>> {
        std::fs::read(self.place("blobs", &digest.hex()).ok()?)
            .ok()
            .filter(|bytes| Digest::of(bytes) == *digest)
    }

    pub(super) fn keep_blob(&self, bytes: &[u8]) -> Result<Digest> {
        let digest = Digest::of(bytes);
        fs::publish(&self.place("blobs", &digest.hex())?, bytes)?;
        Ok(digest)
    }

    pub fn note(&self, key: &str) -> Option<String> {
        read_checked(&self.place("notes", &Digest::of(key).hex()).ok()?)
    }

    pub fn keep_note(&self, key: &str, text: &str) -> Result<()> {
        write_checked(&self.place("notes", &Digest::of(key).hex())?, text)
    }
}

/// The file starts with its own digest, so a damaged one reads as absent.
fn read_checked(file: &Path) -> Option<String> {
    let mut text = fs::read_text(file).ok()??;
    let digest: String = text.drain(..=text.find('\n')?).collect();
    (digest.trim_end() == Digest::of(&text).hex()).then_some(text)
}

fn write_checked(file: &Path, text: &str) -> Result<()> {
    fs::publish(
        file,
        format!("{}\n{text}", Digest::of(text).hex()).as_bytes(),
    )
}

fn size_of(path: &Path) -> u64 {
    let entries = std::fs::read_dir(path).into_iter().flatten().flatten();
    entries
        .map(|entry| {
            entry.metadata().map_or(0, |metadata| {
                if metadata.is_dir() {
                    size_of(&entry.path())
                } else {
                    metadata.len()
                }
            })
        })
        .sum()
}
