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
use std::time::SystemTime;

use crate::model::{Diagnostic, Digest, Environment, Observer, Result};
use crate::sys::fs;
use crate::sys::lock::{Access, DirLock};

/// The cache's folder may be one that holds other things, so everything lives in this subfolder.
const STORE: &str = "store-v1";

/// The user's cache. From its first use it holds a lock, so that `vend cache clean` waits for this
/// command.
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

/// Reads a cache file whose first line is the digest of the rest. A damaged file reads as absent.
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

/// How many histories are kept for one project and its settings, so that switching branches stays
/// quick.
const MAX_OF_ONE_PROJECT: usize = 8;
const MAX_BYTES_IN_ALL: u64 = 256 << 20;

/// The cached readings of one project's git history, each stored under the name of its head commit.
pub struct Histories {
    dir: PathBuf,
}

/// A file of the cache.
struct Kept {
    path: PathBuf,
    written: SystemTime,
    bytes: u64,
}

impl Histories {
    pub fn open(cache: &Cache<'_>, key: &str) -> Result<Self> {
        let dir = cache.place("histories", &Digest::of(key).hex())?;
        Ok(Self { dir })
    }

    pub fn names(&self) -> Vec<String> {
        let files = entries(&self.dir);
        files
            .filter_map(|file| Some(file.file_name()?.to_str()?.to_owned()))
            .collect()
    }

    pub fn read(&self, name: &str) -> Option<String> {
        let mut text = fs::read_text(&self.dir.join(name)).ok()??;
        let first_line: String = text.drain(..=text.find('\n')?).collect();
        (first_line == checksum_line(&text)).then_some(text)
    }

    /// Stores a history, and deletes the history that it `replaces`. If the cache is past its
    /// bounds, the oldest histories go too.
    pub fn keep(&self, name: &str, text: &str, replaces: Option<&str>) -> Result<()> {
        fs::publish(
            &self.dir.join(name),
            (checksum_line(text) + text).as_bytes(),
        )?;
        if let Some(old) = replaces {
            fs::remove(&self.dir.join(old))?;
        }
        for old in newest_first(entries(&self.dir))
            .iter()
            .skip(MAX_OF_ONE_PROJECT)
        {
            fs::remove(&old.path)?;
        }
        match self.dir.parent() {
            Some(all) => trim(all, MAX_BYTES_IN_ALL),
            None => Ok(()),
        }
    }
}

/// The checksum that marks a cached history as undamaged. It is a CRC and not a SHA-256, because
/// most commands read a history of many megabytes.
fn checksum_line(text: &str) -> String {
    format!("{:08x}\n", crc32fast::hash(text.as_bytes()))
}

/// Deletes the oldest histories until all fit in `max_bytes`. The newest history stays, however
/// large it is.
fn trim(all: &Path, max_bytes: u64) -> Result<()> {
    let files = newest_first(entries(all).flat_map(|project| entries(&project)));
    let mut bytes = 0;
    for (place, file) in files.iter().enumerate() {
        bytes += file.bytes;
        if bytes > max_bytes && place > 0 {
            fs::remove(&file.path)?;
            // This fails unless the project's folder is empty now.
            let _ = file.path.parent().map(std::fs::remove_dir);
        }
    }
    Ok(())
}

fn entries(dir: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = std::fs::read_dir(dir).into_iter().flatten().flatten();
    entries.map(|entry| entry.path())
}

fn newest_first(paths: impl Iterator<Item = PathBuf>) -> Vec<Kept> {
    let mut files = Vec::new();
    for path in paths {
        if let Ok(metadata) = path.metadata()
            && let Ok(written) = metadata.modified()
        {
            let bytes = metadata.len();
            files.push(Kept {
                path,
                written,
                bytes,
            });
        }
    }
    files.sort_by_key(|file| std::cmp::Reverse(file.written));
    files
}

#[cfg(test)]
mod tests {

    use std::time::Duration;

    use super::*;

    #[test]
    fn past_the_bound_the_oldest_of_any_project_go() {
        let all = tempfile::tempdir().unwrap();
        for (second, name) in (1..).zip(["a/old", "b/older", "b/new", "c/newest"]) {
            let path = all.path().join(name);
            fs::publish(&path, &[0; 10]).unwrap();
            let time = SystemTime::UNIX_EPOCH + Duration::from_secs(second);
            std::fs::File::open(path)
                .unwrap()
                .set_modified(time)
                .unwrap();
        }
        let left = |max_bytes| {
            trim(all.path(), max_bytes).unwrap();
            entries(all.path()).flat_map(|dir| entries(&dir)).count()
        };
        assert_eq!(left(25), 2);
        assert!(!all.path().join("a").exists() && all.path().join("b/new").exists());
        assert_eq!(left(5), 1);
    }
}
