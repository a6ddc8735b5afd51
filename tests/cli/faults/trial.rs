//! Runs one command again and again from the same start, each time with a fault at another step.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;

use crate::support::{Dir, Run, sample};

type Tree = BTreeMap<String, String>;

#[derive(Clone, Copy, Debug)]
pub enum Fault<'a> {
    Kill(usize),
    Interrupt(usize),
    Full(usize),
    Deny(&'a Path),
}

static SHIM: LazyLock<PathBuf> = LazyLock::new(|| {
    let dir = Path::new(env!("CARGO_TARGET_TMPDIR"));
    let built = dir.join(format!("shim-{}.so", std::process::id()));
    let library = dir.join("shim.so");
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cli/faults/shim.c");
    Dir::project()
        .run(
            "cc",
            &format!("-shared -fPIC -U_FORTIFY_SOURCE -o {built:?} {source:?} -ldl"),
        )
        .ok();
    std::fs::rename(built, &library).unwrap();
    library
});

pub struct Trial {
    pub project: Dir,
    /// The folder in which faults happen: the project or the cache.
    target: Dir,
    line: String,
    pub before: Tree,
    pub after: Tree,
    /// The path of each step of an undisturbed run.
    pub steps: Vec<PathBuf>,
}

impl Trial {
    pub fn new(project: &Dir, target: &str, line: &str) -> Self {
        let top = project.beside("");
        project.beside("cache");
        top.beside("start")
            .run("cp", "-a ../project ../cache .")
            .ok();
        let mut trial = Self {
            project: project.clone(),
            target: project.beside(target),
            line: line.to_owned(),
            before: tree(project),
            after: Tree::new(),
            steps: Vec::new(),
        };
        trial.watched().vend(line).ok();
        trial.after = tree(project);
        trial.steps = top
            .read("steps")
            .lines()
            .map(|line| line[8..].trim_end().into())
            .collect();
        assert!(
            top.read("steps").contains("rename") || line == "cache clean",
            "the shim sees no rename in `{line}`"
        );
        trial
    }

    fn watched(&self) -> Dir {
        let log = self
            .project
            .beside("")
            .write("steps", "")
            .path
            .join("steps");
        self.project
            .with("LD_PRELOAD", SHIM.display())
            .with("FAULT_LOG", log.display())
            .with("FAULT_DIR", self.target.path.display())
            .with("VEND_TIMEOUT", 20)
            // With one thread every run has the same steps.
            .with("RAYON_NUM_THREADS", 1)
    }

    pub fn reset(&self) -> &Self {
        self.project
            .beside("")
            .remove("project")
            .remove("cache")
            .run("cp", "-a start/project start/cache .")
            .ok();
        self
    }

    pub fn meet(&self, fault: Fault<'_>) -> Run {
        let (name, variable, value) = match fault {
            Fault::Kill(step) => ("kill", "FAULT_STEP", step.to_string()),
            Fault::Interrupt(step) => ("interrupt", "FAULT_STEP", step.to_string()),
            Fault::Full(step) => ("full", "FAULT_STEP", step.to_string()),
            Fault::Deny(dir) => ("deny", "FAULT_DENY", dir.display().to_string()),
        };
        self.watched()
            .with("FAULT", name)
            .with(variable, value)
            .vend(&self.line)
            .omits("panicked")
    }

    /// Every fault at every step.
    pub fn faults(&self) -> Vec<Fault<'_>> {
        let steps = 1..=self.steps.len();
        steps
            .flat_map(|step| [Fault::Kill(step), Fault::Interrupt(step), Fault::Full(step)])
            .collect()
    }

    /// The folders that the command changes, made read-only in turn.
    pub fn denials(&self) -> Vec<Fault<'_>> {
        let mut dirs: BTreeSet<&Path> =
            self.steps.iter().filter_map(|path| path.parent()).collect();
        dirs.retain(|dir| dir.starts_with(&self.target.path) && dir.exists());
        sample(dirs, 3).map(Fault::Deny).collect()
    }

    /// Running the command again gives what one undisturbed run gives, and leaves nothing else.
    #[track_caller]
    pub fn recovers(&self, fault: &dyn std::fmt::Debug) {
        let landed =
            self.before != self.after && tree(&self.project) == self.after && !self.is_unfinished();
        // A step that has landed is not taken twice. Any command that writes clears what is left of
        // its journal.
        let run = self.project.vend(if landed {
            "prune nothing-by-this-name"
        } else {
            &self.line
        });
        assert!(
            landed || run.code == Some(0),
            "`{}` after {fault:?}:\n{}",
            self.line,
            run.stderr
        );
        assert_eq!(
            tree(&self.project),
            self.after,
            "`{}` after {fault:?}",
            self.line
        );
        assert!(
            !self.project.path.join(".vend/journal").exists(),
            "`{}` after {fault:?}",
            self.line
        );
    }

    pub fn is_unfinished(&self) -> bool {
        self.project
            .path
            .join(".vend/journal/changes.json")
            .exists()
    }
}

/// The project's files apart from the journal, with times and what is made from them blanked.
pub fn tree(project: &Dir) -> Tree {
    static TIME: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"[0-9]{4}-[0-9]{2}-[0-9]{2}([T ][0-9:.]+)?|\b[0-9]{2}:[0-9]{2}\b").unwrap()
    });
    let files = project
        .tree("")
        .into_iter()
        .filter(|(path, _)| !path.starts_with(".vend/journal/"));
    files
        .map(|(path, bytes)| {
            (
                path,
                TIME.replace_all(&crate::support::text(&bytes), "TIME")
                    .into_owned(),
            )
        })
        .collect()
}
