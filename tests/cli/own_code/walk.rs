//! Random edits, reverts, late jobs and failures, held against a model that knows only texts and commits.

use proptest::collection::vec;

use super::{MODULE, call};
use crate::support::{Dir, seeded};

/// Each stack, with the place of its stage in the order.
const STACKS: [(&str, usize); 4] = [
    ("envs/dev/eu", 0),
    ("envs/dev/us", 0),
    ("envs/staging/eu", 1),
    ("envs/prod/eu", 2),
];

struct Team {
    project: Dir,
    /// Each commit of the default branch, with the text of the shared module.
    commits: Vec<(String, usize)>,
    /// For each stack, the commits that it has applied with success.
    applied: [Vec<usize>; 4],
}

impl Team {
    fn merge(&mut self, text: usize) {
        self.project.git("switch -q main");
        self.project
            .write("envs/prod/eu/own.tf", format!("# {}\n", self.commits.len()));
        self.commits.push((
            self.project.merge_edit(MODULE, &format!("# {text}\n")),
            text,
        ));
    }

    fn has_run(&self, stack: usize, text: usize) -> bool {
        self.applied[stack]
            .iter()
            .any(|commit| self.commits[*commit].1 == text)
    }

    /// Whether a stack has returned to code that it had run, since it last applied `text`.
    fn went_back(&self, stack: usize, text: usize) -> bool {
        let mut texts: Vec<usize> = self.applied[stack]
            .iter()
            .map(|commit| self.commits[*commit].1)
            .collect();
        texts.dedup();
        let last = texts
            .iter()
            .rposition(|applied| *applied == text)
            .unwrap_or(texts.len());
        (last + 1..texts.len()).any(|later| texts[..later].contains(&texts[later]))
    }

    /// Runs a job if `ready` lets it, and says whether it did.
    fn job(&mut self, stack: usize, commit: usize, fails: bool) -> bool {
        let ((name, stage), text) = (STACKS[stack], self.commits[commit].1);
        self.project
            .git(&format!("switch -q --detach {}", self.commits[commit].0));
        let asked = self.project.vend(&format!("ready --stack {name}"));
        let is_late = self.applied[stack]
            .last()
            .is_some_and(|last| *last > commit);
        if asked.code != Some(0) {
            assert!(
                is_late || !(stage == 0 || self.has_run(stack, text)),
                "{name} is held up: {}",
                asked.stderr
            );
            return false;
        }
        let mut previous = (0..STACKS.len()).filter(|other| STACKS[*other].1 + 1 == stage);
        assert!(!is_late, "{name} may go back to commit {commit}");
        assert!(
            self.has_run(stack, text) || previous.all(|other| self.has_run(other, text)),
            "{name} may apply untried code"
        );
        assert!(
            self.has_run(stack, text)
                || (0..STACKS.len())
                    .all(|other| STACKS[other].1 + 1 != stage || !self.went_back(other, text)),
            "{name} may apply reverted code"
        );
        self.project
            .vend(&format!(
                "applied --stack {name} {}",
                if fails { "--failed" } else { "" }
            ))
            .ok();
        self.applied[stack].extend((!fails).then_some(commit));
        true
    }

    /// Whatever has happened, the newest commit can go through every stage.
    fn catch_up(&mut self) {
        for (stack, (name, _)) in STACKS.iter().enumerate() {
            assert!(
                self.job(stack, self.commits.len() - 1, false),
                "{name} is at a dead end"
            );
        }
    }
}

#[test]
fn no_stack_is_ready_for_untried_code_and_no_state_is_a_dead_end() {
    let steps = vec((0..8_usize, 0..4_usize, 0..3_usize), 24);
    let walk = |steps: Vec<(usize, usize, usize)>| {
        let mut team = Team {
            project: Dir::project(),
            commits: Vec::new(),
            applied: Default::default(),
        };
        for (stack, _) in STACKS {
            team.project
                .write(&format!("{stack}/main.tf"), call("../../../modules/web"));
        }
        team.project.commit("Start");
        team.merge(0);
        team.catch_up();
        for (kind, choice, age) in steps {
            match kind {
                0 | 1 => team.merge(choice),
                _ => {
                    _ = team.job(
                        choice,
                        (team.commits.len() - 1).saturating_sub(age / 2),
                        kind == 2,
                    );
                }
            }
        }
        team.catch_up();
        Ok(())
    };
    seeded(if crate::support::is_full_sweep() {
        200
    } else {
        6
    })
    .run(&steps, walk)
    .unwrap();
}
