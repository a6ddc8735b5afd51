//! The git repository that holds a project.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use super::git::Git;
use crate::model::files::IgnoreRule;
use crate::model::{Environment, RelPath, Result};

/// Libgit2 hashes every object that it reads, which git does not, and which takes a tenth of the
/// time of reading history. Zlib's checksum still finds damage, and files to vendor are hashed apart.
pub fn read_as_git_does() {
    git2::opts::strict_hash_verification(false);
}

/// The top of the work tree that holds `dir`.
pub fn top(dir: &Path) -> Option<PathBuf> {
    dir.ancestors()
        .find(|dir| dir.join(".git").is_file() || dir.join(".git/HEAD").is_file())
        .map(Path::to_path_buf)
}

/// Who git would credit for a commit made here, else the login name.
pub fn author(dir: &Path, environment: &Environment) -> String {
    let configured = Git::new(dir, environment)
        .config("user.useConfigOnly", "true")
        .local(&["var", "GIT_AUTHOR_IDENT"], b"");
    let ident = configured.ok().and_then(|output| {
        output
            .text()
            .rsplit_once('>')
            .map(|(ident, _time)| format!("{ident}>"))
    });
    ident.unwrap_or_else(|| {
        environment
            .first_of(&["GIT_AUTHOR_NAME", "USER", "LOGNAME"])
            .unwrap_or("unknown")
            .to_owned()
    })
}

/// Those of `paths` that git's ignore rules cover, tracked files aside.
pub fn ignored(
    root: &Path,
    environment: &Environment,
    paths: &[RelPath],
) -> Result<BTreeMap<RelPath, IgnoreRule>> {
    let own_top = top(root);
    if paths.is_empty() || own_top.is_none() {
        return Ok(BTreeMap::new());
    }
    // Git refuses the whole question if one path lies in a submodule or outside the repository.
    let dirs: BTreeSet<RelPath> = paths.iter().map(RelPath::parent).collect();
    let foreign: BTreeSet<RelPath> = dirs
        .into_iter()
        .filter(|dir| {
            dir.under(root)
                .canonicalize()
                .is_ok_and(|real| top(&real) != own_top)
        })
        .collect();
    let is_own = |path: &&RelPath| !foreign.contains(&path.parent());
    let input: String = paths
        .iter()
        .filter(is_own)
        .map(|path| format!("./{path}\0"))
        .collect();
    let arguments = ["check-ignore", "--verbose", "-z", "--stdin"];
    let output = Git::new(root, environment).local(&arguments, input.as_bytes())?;
    let text = output.text();
    let fields: Vec<&str> = text.split_terminator('\0').collect();
    let mut ignored = BTreeMap::new();
    for [file, line, pattern, path] in fields.as_chunks().0 {
        // Git also names the lines that take a path in again.
        if !pattern.starts_with('!') {
            let rule = IgnoreRule {
                pattern: (*pattern).to_owned(),
                place: format!("{file}:{line}"),
            };
            ignored.insert(RelPath::new(path), rule);
        }
    }
    Ok(ignored)
}

/// A setting of git, as it holds in `dir`.
pub fn setting(dir: &Path, environment: &Environment, key: &str) -> Option<String> {
    let output = Git::new(dir, environment)
        .local(&["config", key], b"")
        .ok()?;
    output.succeeded().then(|| output.text().trim().to_owned())
}
