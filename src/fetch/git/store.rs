//! The files of a cached repository.

use std::path::Path;

use sha1::{Digest, Sha1};

use crate::model::Result;
use crate::sys::fs;

/// Written by hand, since `git init` would cost a process and follow the user's choice of ref and
/// hash formats, which git2 may not read.
const CONFIG: &str = "[core]\n\trepositoryformatversion = 1\n\tbare = true\n[remote \
                      \"origin\"]\n\tpromisor = true\n\tpartialclonefilter = blob:none\n";

/// Makes `dir` a bare repository. `HEAD` comes last, and marks it as ready.
pub fn prepare(dir: &Path) -> Result<()> {
    if !dir.join("HEAD").exists() {
        fs::create_dirs(&dir.join("objects/pack"))?;
        fs::create_dirs(&dir.join("refs"))?;
        fs::publish(&dir.join("config"), CONFIG.as_bytes())?;
        fs::publish(&dir.join("HEAD"), b"ref: refs/heads/none\n")?;
    }
    Ok(())
}

/// Libgit2 trusts an index, and can crash on a damaged one. Indexes are small enough to check
/// before every use.
pub fn has_damaged_index(dir: &Path) -> bool {
    any_fails_its_sum(dir, &["idx"])
}

/// Packs can be large, so they are checked only when something has failed.
pub fn has_damaged_pack(dir: &Path) -> bool {
    any_fails_its_sum(dir, &["idx", "pack", "rev"])
}

/// Git 2.31 tries to fetch what a ref lacks, and each try starts another, without end.
pub fn has_dangling_ref(dir: &Path) -> bool {
    let Ok(repository) = git2::Repository::open_bare(dir) else {
        return false;
    };
    let refs = repository.references().into_iter().flatten();
    has_damaged_index(dir)
        || refs
            .flatten()
            .any(|reference| reference.peel(git2::ObjectType::Any).is_err())
}

fn any_fails_its_sum(dir: &Path, kinds: &[&str]) -> bool {
    let files = std::fs::read_dir(dir.join("objects/pack"))
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path());
    let chosen = files.filter(|file| {
        kinds
            .iter()
            .any(|kind| file.extension() == Some(kind.as_ref()))
    });
    chosen
        .filter_map(|file| std::fs::read(file).ok())
        .any(|bytes| {
            bytes
                .split_last_chunk::<20>()
                .is_none_or(|(content, sum)| Sha1::digest(content)[..] != sum[..])
        })
}
