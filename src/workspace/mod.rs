//! Finds a project on disk, reads its files, and writes changes to them.
//!
//! A [`Workspace`] holds the project's lock for as long as it lives, and reads each file only once.
//! It is the only code that writes to the project. A change is written completely or not at all,
//! and is refused if a file that the command read has changed in the meantime.

mod transaction;
mod work_tree;

use std::path::Path;
use std::sync::Arc;

use transaction::Journal;
pub use work_tree::WorkTree;

use crate::git::Repo;
use crate::interface::is_terraform_file;
use crate::manifest::lock::LOCK_FILE;
use crate::model::settings::SETTINGS_FILE;
use crate::model::{
    ChangeSet, Content, Diagnostic, Environment, Observer, ProjectEnv, RelPath, Result,
};
use crate::stacks::atmos::{Config, discover};
use crate::sys::disk::Disk;
use crate::sys::fs::{self, AtPath};
use crate::sys::interrupt;
use crate::sys::lock::{Access, DirLock};

/// What a command means to do to the project.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Intent {
    Read,
    /// Works everything out, and writes nothing.
    DryRun,
    Write,
}

/// A project, locked for as long as this lives.
pub struct Workspace {
    pub files: WorkTree,
    /// The git repository, or `None` if the project is not in one.
    pub repo: Option<Arc<Repo>>,
    intent: Intent,
    _lock: DirLock,
}

impl Workspace {
    pub fn open(env: &ProjectEnv, intent: Intent, observer: &dyn Observer) -> Result<Self> {
        let root = &env.root;
        let lock = DirLock::acquire(
            root,
            if intent == Intent::Write {
                Access::Write
            } else {
                Access::Read
            },
            "this project",
            observer,
        )?;
        let repo = Repo::of(env).map(Arc::new);
        match (Journal::find(root)?, intent) {
            (None, Intent::Write) => transaction::clear(root)?,
            (None, _) => {}
            (Some(journal), Intent::Write) => {
                let committed = repo.as_deref().map(Repo::committed_paths).transpose()?;
                journal.undo(root, &committed.unwrap_or_default())?;
                observer.notice(Diagnostic::note(
                    "an earlier command was interrupted; its uncommitted changes have been undone",
                ));
            }
            (Some(_), _) => observer.notice(
                Diagnostic::warning(
                    "an earlier command was interrupted, so what follows may show half of its \
                     changes",
                )
                .at(&RelPath::new(transaction::JOURNAL_FILE))
                .hint(
                    "run that command again; any command that writes will first undo the \
                     unfinished changes",
                ),
            ),
        }
        Ok(Self {
            files: WorkTree::open(root, repo.as_ref())?,
            repo,
            intent,
            _lock: lock,
        })
    }

    pub fn intent(&self) -> Intent {
        self.intent
    }

    /// The working tree read anew. Files that are read through it, such as for a scratch copy, do not
    /// count as the command's inputs.
    pub fn fresh_files(&self) -> Result<WorkTree> {
        WorkTree::open(self.files.disk.root(), self.repo.as_ref())
    }

    pub fn is_dry_run(&self) -> bool {
        self.intent != Intent::Write
    }

    pub fn commit(&self, changes: &ChangeSet, observer: &dyn Observer) -> Result<()> {
        if changes.is_empty() {
            return Ok(());
        }
        let disk = &self.files.disk;
        self.files.require_checked_out(changes)?;
        transaction::check(disk.root(), changes)?;
        if self.is_dry_run() {
            return Ok(());
        }
        disk.confirm_unchanged()?;
        transaction::apply(disk.root(), changes, observer)
    }
}

/// Writes an output file that the user named, which may be outside the project. The file is
/// replaced atomically. Writing it again also removes a temporary file that a killed run left
/// behind.
pub fn write_output(path: &Path, bytes: &[u8], observer: &dyn Observer) -> Result<()> {
    let is_folder = path.is_dir() || path.to_string_lossy().ends_with(std::path::is_separator);
    let place = path
        .parent()
        .zip(path.file_name().and_then(|name| name.to_str()));
    let (Some((dir, name)), false) = (place, is_folder) else {
        return Diagnostic::error(format!("{} is not a file name", path.display()))
            .hint("choose another `--output`")
            .fail();
    };
    fs::create_dirs(dir)?;
    let _alone = DirLock::acquire(
        dir,
        Access::Write,
        &format!("the folder of {name}"),
        observer,
    )?;
    let _uninterrupted = interrupt::defer();
    transaction::replace(dir, &RelPath::new(name), &Content::plain(bytes), true)
}

pub fn locate(dir: &Path, environment: Environment) -> Result<ProjectEnv> {
    let dir = dir.canonicalize().at("enter", dir)?;
    std::fs::read_dir(&dir).at("enter", &dir)?;
    let top = crate::sys::git::top(&dir);
    let at = |root: &Path| ProjectEnv {
        root: root.to_path_buf(),
        git_top: top.as_ref().map(|top| RelPath::between(root, top)),
        variables: environment.clone(),
    };
    let nearest = |test: &dyn Fn(&Path) -> bool| {
        dir.ancestors()
            .take_while(|dir| top.as_ref().is_none_or(|top| dir.starts_with(top)))
            .find(|dir| test(dir))
    };
    let holding =
        |names: &[&str]| nearest(&|dir| names.iter().any(|name| dir.join(name).is_file()));

    // An atmos.yaml that points above its own folder, as one in `config/` does, marks no root.
    let governs = |dir: &Path| {
        let disk = Disk::new(dir);
        let root = RelPath::root();
        discover::config_in(&disk, &root).is_some_and(|file| {
            Config::load(&disk, &at(dir), &[file]).map_or(true, |config| !config.base.is_outside())
        })
    };
    let marked = [holding(&[SETTINGS_FILE, LOCK_FILE]), nearest(&governs)]
        .into_iter()
        .flatten()
        .max_by_key(|dir| dir.components().count());
    let root = marked
        .or_else(|| holding(&["vendor.yaml", "vendor.yml"]))
        .or_else(|| {
            nearest(&|dir| {
                dir.join("stacks").is_dir() && (top.is_some() || dir.join("components").is_dir())
            })
        });
    Ok(at(root.or(top.as_deref()).unwrap_or(&dir)))
}

/// The folder that `path` leads to from `start`, seen from the root of the project around `start`. None unless that
/// folder is in the project and has Terraform or Terragrunt files, since the name of a stack may look like a path.
pub fn root_at(start: &Path, path: &str, environment: &Environment) -> Option<RelPath> {
    let dir = start.join(path).canonicalize().ok()?;
    let mut names = std::fs::read_dir(&dir)
        .ok()?
        .flatten()
        .map(|entry| RelPath::new(&entry.file_name().to_string_lossy()));
    names.find(|name| is_terraform_file(name) || name.name().starts_with("terragrunt.hcl"))?;
    let root = locate(start, environment.clone()).ok()?.root;
    // A root may be a link to another folder, and keeps its own name then.
    let as_typed = RelPath::between(&root, &start.canonicalize().ok()?).join(path);
    let found = if Path::new(path).is_absolute() {
        RelPath::between(&root, &dir)
    } else {
        as_typed
    };
    (!found.is_outside()).then_some(found)
}
