//! A walk with a model of a CI system, which tells vend nothing but statuses.
//!
//! A push may have several commits, and starts one run on its last. The next push may cancel that run. A run may be
//! skipped, or fail and be retried. Even seeds have one job for all stacks, and odd seeds have a job for each stack.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use super::Dice;
use crate::support::Dir;
use crate::support::rollout::PullState;
use crate::support::stand_in::{JobRun, Outcome, StandIn};
use crate::support::trains::{STAGES, Team};

const STEPS: usize = 12;
/// Enough for every release to reach every stage.
const MAX_ROUNDS: usize = 40;

/// The version that each stage really runs.
type Running = [Option<String>; 3];

struct CiWalk<'a> {
    team: Team<'a>,
    forge: &'a StandIn,
    dice: Dice,
    has_a_job_for_each_stack: bool,
    minutes: usize,
    releases: usize,
    /// The commits whose runs wait, oldest first.
    queue: VecDeque<String>,
    running: Running,
    /// Whether the last apply of each version in each stage succeeded.
    results: BTreeMap<(usize, String), bool>,
    rejected: BTreeSet<String>,
    /// What ran after each run, by the time.
    past: Vec<(String, Running)>,
}

pub fn walk(seed: u64) {
    println!("seed {seed}, with a CI system");
    let forge = StandIn::start(["github", "gitlab"][seed as usize / 2 % 2]);
    let project = Dir::project().with("GIT_COMMITTER_DATE", "2024-01-01T00:00:00Z");
    let mut walk = CiWalk {
        team: Team::start(&project, &forge, &[("net", &["vpc"])]),
        forge: &forge,
        dice: Dice::new(seed),
        has_a_job_for_each_stack: seed % 2 == 1,
        minutes: 0,
        releases: 0,
        queue: VecDeque::new(),
        running: Running::default(),
        results: BTreeMap::new(),
        rejected: BTreeSet::new(),
        past: Vec::new(),
    };
    walk.push();
    walk.finish_runs(true);
    walk.release();
    for _ in 0..STEPS {
        walk.step();
    }
    walk.the_newest_release_reaches_prod();
    walk.history_tells_what_ran();
}

impl CiWalk<'_> {
    /// Moves the clock on, and gives the time.
    fn tick(&mut self) -> String {
        self.minutes += 1;
        let time = format!(
            "2024-01-02T{:02}:{:02}:00Z",
            self.minutes / 60,
            self.minutes % 60
        );
        self.team.project = self.team.project.with("GIT_COMMITTER_DATE", &time);
        time
    }

    fn newest(&self) -> String {
        format!("1.{}.0", self.releases)
    }

    fn release(&mut self) {
        self.releases += 1;
        self.team.release("vpc", &self.newest());
    }

    /// One push, of up to three changes.
    fn step(&mut self) {
        for _ in 0..=self.dice.below(3) {
            self.tick();
            match self.dice.below(8) {
                0 | 1 => _ = self.team.project.commit("Unrelated"),
                2 => self.promote_dev_by_hand(),
                _ => _ = self.merge_one(),
            }
        }
        self.push();
        if !self.dice.one_in(3) {
            self.finish_runs(false);
        }
    }

    fn promote_dev_by_hand(&mut self) {
        self.release();
        println!("dev takes {} by hand", self.newest());
        self.team
            .project
            .vend(&format!("pull vpc@{}", self.newest()))
            .ok();
        self.team
            .project
            .vend(&format!("promote vpc@{} --to dev", self.newest()))
            .ok();
        self.team.project.commit("By hand");
    }

    /// Runs the hourly job, and merges one of its pull requests unless that has a conflict.
    fn merge_one(&mut self) -> bool {
        let run = self.team.run();
        println!("the job: {:?}\n{}{}", run.code, run.stdout, run.stderr);
        assert!(matches!(run.code, Some(0 | 1 | 3)));
        let project = &self.team.project;
        let open = self.team.open();
        let is_pushed = project
            .git("rev-list origin/main..HEAD -- stacks")
            .is_empty();
        let Some(pull) = open
            .get(self.dice.below(3) % open.len().max(1))
            .filter(|_| is_pushed)
        else {
            return false;
        };
        project.git("fetch -q origin");
        let style = self.dice.pick(&[
            "merge -q --no-ff --no-commit",
            "merge -q --squash",
            "cherry-pick --no-commit",
        ]);
        println!("git {style} {}", pull.branch);
        project.git(&format!("{style} origin/{}", pull.branch));
        project
            .commit("Merge")
            .git(&format!("push -q origin :{}", pull.branch));
        self.forge.with_state("live", |state| {
            state.pulls[pull.number - 1].state = PullState::Merged;
        });
        true
    }

    fn push(&mut self) {
        self.team
            .project
            .commit("Last of the push")
            .git("push -q origin main");
        if self.dice.one_in(2) {
            while let Some(commit) = self.queue.pop_front() {
                self.post(&commit, &[0, 1, 2], Outcome::CancelledInQueue);
            }
        }
        self.queue
            .push_back(self.team.project.git("rev-parse HEAD"));
    }

    fn pins_at(&self, commit: &str) -> [String; 3] {
        STAGES.map(|stage| {
            let text = self
                .team
                .project
                .git(&format!("show {commit}:stacks/net/{stage}.yaml"));
            text.split_once("vpc/")
                .unwrap()
                .1
                .lines()
                .next()
                .unwrap()
                .to_owned()
        })
    }

    fn post(&mut self, commit: &str, stages: &[usize], outcome: Outcome) {
        let time = self.tick();
        let pins = self.pins_at(commit);
        println!("{time}: {outcome:?} in {stages:?} with {pins:?}");
        let mut names = vec!["apply".to_owned()];
        if self.has_a_job_for_each_stack {
            names = stages
                .iter()
                .map(|stage| format!("apply (net/{})", STAGES[*stage]))
                .collect();
        }
        let runs = names.iter().map(|name| JobRun {
            ended: Some(time.clone()),
            ..JobRun::new(commit, name, outcome)
        });
        self.forge
            .with_state("live", |state| state.runs.extend(runs));
        for &stage in stages
            .iter()
            .filter(|_| matches!(outcome, Outcome::Passed | Outcome::Failed))
        {
            let version = pins[stage].clone();
            let is_tried = stage == 0
                || self
                    .past
                    .iter()
                    .any(|(_, then)| then[stage - 1].as_ref() == Some(&version));
            assert!(
                is_tried || version == "1.0.0",
                "{} gets {version}, which the stage before never ran",
                STAGES[stage]
            );
            self.results
                .insert((stage, version.clone()), outcome == Outcome::Passed);
            if outcome == Outcome::Passed {
                self.running[stage] = Some(version);
            }
        }
        self.past.push((time, self.running.clone()));
    }

    fn finish_runs(&mut self, is_calm: bool) {
        while let Some(commit) = self.queue.pop_front() {
            let pins = self.pins_at(&commit);
            let mut stages = vec![0, 1, 2];
            stages.retain(|stage| {
                !self.has_a_job_for_each_stack
                    || self.running[*stage].as_ref() != Some(&pins[*stage])
            });
            let outcomes = [
                Outcome::NeverRan,
                Outcome::Failed,
                Outcome::Passed,
                Outcome::Passed,
            ];
            let outcome = if is_calm {
                Outcome::Passed
            } else {
                self.dice.pick(&outcomes)
            };
            self.post(&commit, &stages, outcome);
            // Only a retry clears the failure of a job that does not name its stack.
            if outcome == Outcome::Failed && (!self.has_a_job_for_each_stack || self.dice.one_in(2))
            {
                self.post(&commit, &stages, Outcome::Passed);
            }
            if self.dice.one_in(3) {
                self.team.project.vend("applied --from-forge --push").ok();
            }
        }
    }

    /// Once the pipeline is calm, it takes only rejecting what failed and was left.
    fn the_newest_release_reaches_prod(&mut self) {
        self.release();
        for _ in 0..MAX_ROUNDS {
            self.push();
            self.finish_runs(true);
            if self.running[2] == Some(self.newest()) {
                return;
            }
            self.tick();
            let failed = self.results.iter().filter(|(_, has_passed)| !**has_passed);
            match failed
                .map(|((_, version), _)| version)
                .find(|version| !self.rejected.contains(*version))
                .cloned()
            {
                Some(version) => {
                    self.team
                        .project
                        .vend(&format!("reject vpc@{version} --reason x"))
                        .ok();
                    self.rejected.insert(version);
                }
                None => assert!(self.merge_one(), "the train waits for ever"),
            }
        }
        panic!("the train never arrives");
    }

    fn history_tells_what_ran(&mut self) {
        self.team.project.vend("applied --from-forge").ok();
        self.past.dedup_by(|later, earlier| later.1 == earlier.1);
        for (time, running) in &self.past {
            let told = self
                .team
                .project
                .vend(&format!("history --at {time} --format json"))
                .ok()
                .json();
            let applied = Vec::from_iter(
                told["pins"]
                    .as_array()
                    .unwrap()
                    .iter()
                    .map(|pin| pin["applied"].as_str().map(str::to_owned)),
            );
            assert_eq!(applied, running, "at {time}");
        }
    }
}
