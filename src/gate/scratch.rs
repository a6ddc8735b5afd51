//! A throwaway copy of a project.

use std::path::{Path, PathBuf};

use crate::model::{Content, Diagnostic, Files, ProjectEnv, RelPath, Result};
use crate::stacks::Stacks;
use crate::sys::fs::{self, ScratchDir};
use crate::sys::interrupt;

const LEFT_OUT: [&str; 3] = [".terraform", ".terragrunt-cache", "node_modules"];

/// A copy that other programs may write in. It goes when this is dropped.
pub struct Scratch {
    _dir: ScratchDir,
    /// It has the name of the repository's folder, which stacks may read.
    top: PathBuf,
    /// Where the project is below the top.
    prefix: RelPath,
    root: PathBuf,
}

impl Scratch {
    /// Copies everything but git's and Terraform's own folders.
    pub fn of(files: &dyn Files) -> Result<Self> {
        Self::below("project", RelPath::root(), files)
    }

    /// A copy at the project's place in a repository, whose top the tools look for. The rest of the
    /// repository comes along if the stacks read any of it.
    pub fn for_stacks(files: &dyn Files, env: &ProjectEnv, stacks: &Stacks) -> Result<Self> {
        let top = RelPath::new(&env.absolute(&env.git_top.clone().unwrap_or_default()));
        let scratch = Self::below(top.name(), env.prefix(), files)?;
        if let Some(top) = &env.git_top
            && !top.is_root()
            && stacks.reads.iter().any(RelPath::is_outside)
        {
            scratch.copy(files, top, &|dir| {
                scratch.prefix.join(dir.as_str()) != scratch.prefix
            })?;
        }
        scratch.make_repository();
        Ok(scratch)
    }

    pub fn make_repository(&self) {
        // A tool that looks for its top says so itself if there is none.
        let _ = git2::Repository::init(&self.top);
    }

    fn below(name: &str, prefix: RelPath, files: &dyn Files) -> Result<Self> {
        let dir = ScratchDir::new()?;
        let top = dir.path().join(name);
        let scratch = Self {
            root: prefix.under(&top),
            _dir: dir,
            top,
            prefix,
        };
        scratch.create_root()?;
        scratch.copy(files, &RelPath::root(), &|_| true)?;
        Ok(scratch)
    }

    fn create_root(&self) -> Result<()> {
        let _uninterrupted = interrupt::defer();
        fs::create_dirs(&self.root)
    }

    fn copy(
        &self,
        files: &dyn Files,
        dir: &RelPath,
        enter: &dyn Fn(&RelPath) -> bool,
    ) -> Result<()> {
        for file in files.walk(dir, &|dir| !LEFT_OUT.contains(&dir.name()) && enter(dir))? {
            if file.name() != ".git"
                && let Some(content) = files.read(&file)?
            {
                self.create(&file, &content)?;
            }
        }
        Ok(())
    }

    fn create(&self, file: &RelPath, content: &Content) -> Result<()> {
        // An interrupt removes the folder, which must not be made again behind it.
        let _uninterrupted = interrupt::defer();
        fs::create_dirs(&self.place_of(&file.parent()))?;
        fs::create(&self.place_of(file), content)
    }

    pub fn write(&self, file: &RelPath, bytes: &[u8]) -> Result<()> {
        if self.prefix.join(file.as_str()).is_outside() {
            return Diagnostic::error(
                "this is outside the repository, so a scratch copy has no place for it",
            )
            .at(file)
            .hint("keep the components inside the repository")
            .fail();
        }
        let _uninterrupted = interrupt::defer();
        fs::publish(&self.place_of(file), bytes)
    }

    /// The project's root in the copy.
    pub fn path(&self) -> &Path {
        &self.root
    }

    pub fn place_of(&self, path: &RelPath) -> PathBuf {
        match self.prefix.join(path.as_str()) {
            top if top.is_root() => self.top.clone(),
            below => below.under(&self.top),
        }
    }
}
