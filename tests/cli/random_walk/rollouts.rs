//! A walk on which trains, named rollouts and people all move two components in two pipelines, and
//! one component is patched on the way. Each pipeline of each component has an oracle of its own.

use std::collections::{BTreeMap, BTreeSet};

use super::Dice;
use super::oracle::{Age, Change, Oracle, Version};
use crate::support::Dir;
use crate::support::rollout::Pull;
use crate::support::stand_in::StandIn;
use crate::support::trains::{STAGES, Team};

const PIPELINES: [(&str, &[&str]); 2] = [("app", &["vpc"]), ("net", &["db", "vpc"])];
const STEPS: usize = 16;
/// Enough for every release to reach every stage.
const MAX_ROUNDS: usize = 60;

/// A pipeline and a component.
type Lane = (&'static str, &'static str);
/// A lane, a stage and the version that the stage takes.
type Move = (Lane, usize, Version);

/// `1.N.0` is the oracle's version `2N`, and `1.N.0+p1` is the next.
fn tag(version: Version) -> String {
    format!("1.{}.0{}", version / 2, ["", "+p1"][version as usize % 2])
}

fn version(tag: &str) -> Version {
    let minor: Version = tag.split('.').nth(1).unwrap().parse().unwrap();
    2 * minor + Version::from(tag.contains('+'))
}

struct RolloutWalk<'a> {
    team: Team<'a>,
    dice: Dice,
    oracles: BTreeMap<Lane, Oracle>,
    /// The newest release of each component.
    newest: BTreeMap<&'static str, Version>,
    is_patched: bool,
}

pub fn walk(seed: u64) {
    println!("seed {seed}, with rollouts and trains");
    let forge = StandIn::start(["github", "gitlab"][seed as usize % 2]);
    let lanes = PIPELINES.iter().flat_map(|(pipeline, components)| {
        components
            .iter()
            .map(move |component| (*pipeline, *component))
    });
    let mut walk = RolloutWalk {
        team: Team::start(&Dir::project(), &forge, &PIPELINES),
        dice: Dice::new(seed),
        oracles: lanes
            .map(|lane| (lane, Oracle::starting(&[0, 1, 2], 0)))
            .collect(),
        newest: BTreeMap::from([("db", 0), ("vpc", 0)]),
        is_patched: false,
    };
    walk.release("vpc");
    for _ in 0..STEPS {
        walk.step();
    }
    walk.the_job_comes_to_rest();
}

impl RolloutWalk<'_> {
    fn step(&mut self) {
        let lanes: Vec<Lane> = self.oracles.keys().copied().collect();
        let lane @ (pipeline, component) = self.dice.pick(&lanes);
        let stage = self.dice.below(STAGES.len());
        let place = format!("{} --pipeline {pipeline}", STAGES[stage]);
        match self.dice.below(16) {
            0 | 1 => self.release(component),
            2..=5 => self.job("rollout --all --open"),
            6 | 7 => self.job(&format!("rollout {component} --open")),
            8 => self.job("rollout --resume --open"),
            9..=11 => self.by_hand(&format!("promote {component} --to {place}")),
            12 | 13 => self.by_hand(&format!("rollback {component} --stage {place}")),
            14 => self.reject(component, self.oracles[&lane].pin(0)),
            _ => self.patch(),
        }
        while self.dice.below(3) > 0 && self.merge_one() {}
    }

    fn release(&mut self, component: &'static str) {
        let newest = self.newest.get_mut(component).unwrap();
        *newest += 2;
        println!("{component} releases {}", tag(*newest));
        self.team.release(component, &tag(*newest));
    }

    fn declare(&mut self, component: &str, change: &Change) {
        for (_, oracle) in self
            .oracles
            .iter_mut()
            .filter(|(lane, _)| lane.1 == component)
        {
            *oracle = oracle.after(change, Age::Old);
        }
    }

    fn reject(&mut self, component: &str, version: Version) {
        self.by_hand(&format!("reject {component}@{} --reason x", tag(version)));
        self.declare(component, &Change::Reject(version));
    }

    /// Patches the version of `db` that dev runs, once, and puts dev on the patched version.
    fn patch(&mut self) {
        if std::mem::replace(&mut self.is_patched, true) {
            return;
        }
        let pin = self.oracles[&("net", "db")].pin(0);
        for minor in 0..STEPS as Version {
            self.declare("db", &Change::Patch(2 * minor + 1));
        }
        self.team.project.write(
            &format!("components/terraform/db/{}/ours.tf", tag(pin)),
            "# Ours\n",
        );
        self.by_hand(&format!("patch db@{} --reason x", tag(pin)));
        self.by_hand(&format!("promote db@{} --to dev", tag(pin + 1)));
    }

    /// The pins at a commit that differ from those of the oracles.
    fn moves_at(&self, commit: &str) -> BTreeSet<Move> {
        let mut moves = BTreeSet::new();
        for line in self
            .team
            .project
            .git(&format!("grep component: {commit} -- stacks"))
            .lines()
        {
            let (file, folder) = line.split_once("component: ").unwrap();
            let (component, tag) = folder.split_once('/').unwrap();
            for (lane, oracle) in self.oracles.iter().filter(|(lane, _)| lane.1 == component) {
                let stage = STAGES
                    .iter()
                    .position(|stage| file.contains(&format!("/{}/{stage}.", lane.0)));
                moves.extend(
                    stage
                        .filter(|stage| oracle.pin(*stage) != version(tag))
                        .map(|stage| (*lane, stage, version(tag))),
                );
            }
        }
        moves
    }

    /// The oracles take in what the default branch has now. They must allow each move.
    fn follow_main(&mut self) {
        for (lane, stage, version) in self.moves_at("HEAD") {
            println!("  {lane:?} takes {} in {}", tag(version), STAGES[stage]);
            let oracle = self.oracles.get_mut(&lane).unwrap();
            let change = Change::Pins(vec![(stage, version)]);
            assert!(oracle.allows(&change), "{oracle:?}");
            *oracle = oracle.after(&change, Age::Old);
        }
    }

    fn by_hand(&mut self, line: &str) {
        let run = self.team.project.vend(line);
        println!("vend {line}: {:?}", run.code);
        assert!(matches!(run.code, Some(0 | 1 | 3)), "{}", run.stderr);
        self.team.by_hand(&[]);
        self.team.apply(true);
        self.follow_main();
    }

    /// The open pull requests that start from the default branch as it is now, with their moves.
    fn current(&self) -> Vec<(Pull, BTreeSet<Move>)> {
        let project = &self.team.project;
        let mut pulls = self.team.open();
        if !pulls.is_empty() {
            project.git("fetch -q origin");
            let branches = project.git("branch -r --contains HEAD");
            pulls.retain(|pull| branches.lines().any(|line| line.ends_with(&pull.branch)));
        }
        pulls
            .into_iter()
            .map(|pull| {
                let moves = self.moves_at(&format!("origin/{}", pull.branch));
                (pull, moves)
            })
            .collect()
    }

    /// Whatever a job has opened is allowed, and no move has two open pull requests.
    fn job(&self, line: &str) {
        let run = self.team.project.vend(line);
        println!("vend {line}: {:?}\n{}{}", run.code, run.stdout, run.stderr);
        assert!(matches!(run.code, Some(0 | 1 | 3)));
        for (pull, moves) in self.current() {
            for (lane, stage, version) in moves {
                let change = Change::Pins(vec![(stage, version)]);
                assert!(
                    self.oracles[&lane].allows(&change),
                    "{}: {lane:?} {change:?}",
                    pull.branch
                );
            }
        }
        let mut seen = BTreeSet::new();
        for pull in self.team.open() {
            let diff = self.team.project.git(&format!(
                "diff -U0 origin/{0}^ origin/{0} -- stacks",
                pull.branch
            ));
            let mut file = "";
            for added in diff.lines().filter(|line| line.starts_with('+')) {
                match added.strip_prefix("+++ ") {
                    Some(name) => file = name,
                    None => assert!(
                        seen.insert(format!("{file} {added}")),
                        "{file} {added} has two pull requests"
                    ),
                }
            }
        }
    }

    /// Merges and applies a pull request that is up to date, as a protected branch requires.
    fn merge_one(&mut self) -> bool {
        let current = self.current();
        if current.is_empty() {
            return false;
        }
        let (pull, _) = &current[self.dice.below(current.len())];
        println!("merges {}", pull.branch);
        self.team.merge(pull);
        self.team.apply(true);
        self.follow_main();
        true
    }

    /// The scheduled job runs out of steps, and leaves no pull request of a train open. A rollout that
    /// has stopped keeps its pull request.
    fn the_job_comes_to_rest(&mut self) {
        for _ in 0..MAX_ROUNDS {
            self.job("rollout --resume --open");
            self.job("rollout --all --open");
            if !self.merge_one() {
                for pull in self.team.open() {
                    assert!(!pull.branch.starts_with("vend/train-"), "{}", pull.branch);
                }
                return;
            }
        }
        panic!("the job never comes to rest");
    }
}
