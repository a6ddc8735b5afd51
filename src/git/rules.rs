//! Asks git what its ignore rules and attributes would do to files that are not written yet.

use std::collections::{BTreeMap, BTreeSet};

use super::Repo;
use crate::model::files::MemoryFiles;
use crate::model::{RelPath, Result};
use crate::sys::fs::{self, ScratchDir};

/// An empty work tree that has only some `.gitignore` and `.gitattributes` files. The repository's and the
/// user's own rules apply in it too.
pub struct RulePreview<'r> {
    repo: &'r Repo,
    dir: ScratchDir,
}

/// The conversions that git's attributes would apply to a file when it is committed or checked out.
#[derive(Clone, Copy, Default)]
pub struct Conversions {
    /// CRLF is committed as LF.
    pub to_lf: bool,
    /// LF is checked out as CRLF.
    pub to_crlf: bool,
    /// Git leaves the line ends alone if the file looks binary, which means that it has a zero
    /// byte.
    pub spares_binary: bool,
    /// `$Id$` is expanded.
    pub ident: bool,
    pub encoding: bool,
}

impl<'r> RulePreview<'r> {
    /// Sets up a preview with the given `.gitignore` and `.gitattributes` files, whose paths are
    /// relative to the project's root.
    pub fn new(repo: &'r Repo, rules: &MemoryFiles) -> Result<Self> {
        let preview = Self {
            repo,
            dir: ScratchDir::new()?,
        };
        for (file, content) in &rules.0 {
            fs::publish(
                &preview
                    .repo
                    .prefix
                    .join(file.as_str())
                    .under(preview.dir.path()),
                &content.bytes,
            )?;
        }
        Ok(preview)
    }

    /// Runs a git command on some paths in the preview, and returns the fields of its output.
    fn ask(&self, arguments: &[&str], paths: &BTreeSet<RelPath>) -> Result<Vec<String>> {
        let input: String = paths
            .iter()
            .map(|path| format!("./{}\0", self.repo.prefix.join(path.as_str())))
            .collect();
        let work_tree = format!("--work-tree={}", self.dir.path().display());
        let arguments = [&[work_tree.as_str()], arguments, &["-z", "--stdin"]].concat();
        // Git would take a rule file that the work tree lacks from the index.
        let git = self
            .repo
            .git()
            .env("GIT_INDEX_FILE", self.dir.path().join(".git-index"));
        let text = Repo::matches(git, &arguments, input.as_bytes())?;
        Ok(text.split_terminator('\0').map(str::to_owned).collect())
    }

    fn in_project(&self, printed: &str) -> RelPath {
        RelPath::new(printed).seen_from(&self.repo.prefix)
    }

    /// Returns the paths among `files` and `dirs` that git would ignore.
    pub fn ignored(
        &self,
        files: &BTreeSet<RelPath>,
        dirs: &BTreeSet<RelPath>,
    ) -> Result<BTreeSet<RelPath>> {
        for dir in dirs {
            fs::create_dirs(&self.repo.prefix.join(dir.as_str()).under(self.dir.path()))?;
        }
        let printed = self.ask(&["check-ignore", "--no-index"], &(files | dirs))?;
        Ok(printed.iter().map(|path| self.in_project(path)).collect())
    }

    pub fn conversions(&self, files: &BTreeSet<RelPath>) -> Result<BTreeMap<RelPath, Conversions>> {
        let printed = self.ask(
            &[
                "check-attr",
                "text",
                "eol",
                "ident",
                "working-tree-encoding",
            ],
            files,
        )?;
        let is_on_by_default = self
            .repo
            .settings()?
            .get("core.autocrlf")
            .is_some_and(|value| !["false", "no", "off", "0"].contains(&value.as_str()));
        let conversions = |[path, _, text, _, _, eol, _, _, ident, _, _, encoding]: &[String;
                                12]| {
            let is_text = text != "unset"
                && (text != "unspecified" || eol != "unspecified" || is_on_by_default);
            let found = Conversions {
                to_lf: is_text,
                to_crlf: is_text && eol == "crlf",
                spares_binary: text == "auto" || (text == "unspecified" && eol == "unspecified"),
                ident: ident == "set",
                encoding: encoding != "unspecified",
            };
            (self.in_project(path), found)
        };
        Ok(printed.as_chunks().0.iter().map(conversions).collect())
    }
}
