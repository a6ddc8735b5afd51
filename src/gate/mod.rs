//! Runs other programs for vend: a stage's gates, Terraform plans and tests, and Atmos or
//! Terragrunt when they confirm a reading.
//!
//! Each program runs in a [`Scratch`], which is a temporary copy of the project with the move
//! applied. Files that the program writes in its working folder do not reach the project, and vend
//! writes nothing until the program has passed. The copy is not a sandbox.
//!
//! Nothing here applies, or writes a state.

pub mod terraform;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use rayon::prelude::*;

use crate::model::settings::{Gate, SETTINGS_FILE};
use crate::model::{
    Cause, Content, Diagnostic, Environment, Files, Observer, ProjectEnv, RelPath, Result,
};
use crate::stacks::Stacks;
use crate::stacks::plan::{Programs, Question};
use crate::sys::fs::{self, ScratchDir};
use crate::sys::process::{self, ExitStatus, Timeout, is_installed, last_lines};
use crate::sys::{interrupt, platform};

/// Runs one gate, and fails if its command fails. Names and versions reach the command only through
/// environment variables, so they can never become shell code.
pub fn run(
    gate: &Gate,
    scratch: &Scratch,
    variables: &[(&str, String)],
    observer: &dyn Observer,
) -> Result<()> {
    let mut command = platform::shell(&gate.run);
    command
        .current_dir(scratch.path())
        .envs(variables.iter().cloned());
    let output = observer.during(&format!("Running the gate `{}`", gate.run), || {
        process::run(
            &mut command,
            b"",
            Timeout::Total(gate.timeout.0.unsigned_abs()),
        )
    })?;
    let how = match output.exit {
        ExitStatus::Code(0) => return Ok(()),
        ExitStatus::Code(code) => format!("failed with exit code {code}"),
        ExitStatus::Signalled => "was killed".to_owned(),
        ExitStatus::TimedOut => format!("timed out after {:#}", gate.timeout.0),
    };
    Diagnostic::error(format!("the gate `{}` {how}", gate.run))
        .at(&RelPath::new(SETTINGS_FILE))
        .details(last_lines(
            &format!("{}\n{}", output.text(), output.errors()),
            20,
        ))
        .hint("fix what the gate found, and run this again")
        .fail()
}

/// How many plans or other programs run at once. They mostly wait for a cloud, but each holds
/// providers in memory.
const PARALLEL_RUNS: usize = 4;

/// Runs a tool's own program in a scratch copy.
pub struct InScratch<'a> {
    pub scratch: &'a Scratch,
    pub variables: &'a Environment,
    pub observer: &'a dyn Observer,
    pub timeout: Duration,
}

impl Programs for InScratch<'_> {
    fn is_installed(&self, program: &str) -> bool {
        is_installed(self.variables, program)
    }

    fn absolute(&self, path: &RelPath) -> String {
        self.scratch.place_of(path).display().to_string()
    }

    fn run(&self, question: &Question<'_>) -> Result<Vec<u8>> {
        let Question {
            program,
            dir,
            arguments,
            variables,
        } = question;
        if !self.is_installed(program) {
            return Diagnostic::error(format!("`{program}` is not installed"))
                .hint("put it on the PATH")
                .caused_by(Cause::Unreachable)
                .fail();
        }
        let line = format!("{program} {}", arguments.join(" "));
        self.observer.trace(&format!("running `{line}` in {dir}"));
        let mut command = Command::new(program);
        command
            .args(*arguments)
            .current_dir(self.scratch.place_of(dir))
            .env("NO_COLOR", "1")
            .envs(variables.iter().cloned());
        let output = process::run(&mut command, b"", Timeout::Total(self.timeout))?;
        if output.succeeded() {
            return Ok(output.stdout);
        }
        Diagnostic::error(format!("`{line}` failed"))
            .details(last_lines(&output.errors(), 15))
            .hint("run it yourself to see why")
            .fail()
    }
}

/// Does work that runs other programs, a few at a time.
pub fn side_by_side<T: Sync, R: Send>(items: &[T], work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    match rayon::ThreadPoolBuilder::new()
        .num_threads(PARALLEL_RUNS)
        .build()
    {
        Ok(pool) => pool.install(|| items.par_iter().with_max_len(1).map(&work).collect()),
        Err(_) => items.iter().map(work).collect(),
    }
}

const LEFT_OUT: [&str; 3] = [".terraform", ".terragrunt-cache", "node_modules"];

/// A temporary copy of the project, which other programs may write in. The copy is deleted when
/// this value is dropped.
pub struct Scratch {
    _dir: ScratchDir,
    /// The copy's top folder. It has the same name as the repository's folder, since stacks may
    /// read that name.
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

    /// A copy of the project inside an empty git repository, at the same place as in the real one,
    /// because Atmos and Terragrunt look for the repository's top. The rest of the repository is
    /// copied too if the stacks read any of it.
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
                "this path is outside the repository, so vend cannot make a temporary copy of it",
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
