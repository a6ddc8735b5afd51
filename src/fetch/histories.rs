//! The part of the cache that holds what git's history showed, and that stays within a bound.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::cache::Cache;
use crate::model::{Digest, Result};
use crate::sys::fs;

/// How many are kept for one project and its settings, so that switching branches stays quick.
const MAX_OF_ONE_PROJECT: usize = 8;
const MAX_BYTES_IN_ALL: u64 = 256 << 20;

/// One project's histories, each under a name.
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

    /// Adds one, in place of the one that it `replaces`. Past the bounds, the oldest go.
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

/// A damaged file reads as absent. Most commands read one of many megabytes, so this is no digest.
fn checksum_line(text: &str) -> String {
    format!("{:08x}\n", crc32fast::hash(text.as_bytes()))
}

/// The newest stays, however large it is.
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
