//! A walk on which stacks are also applied, or fail to be, or are forgotten. It keeps its own
//! account of what ran.

use std::collections::BTreeMap;

use super::Walk;
use super::layout::{NEWEST, stage_name, tag};
use super::oracle::{Age, Change, STAGES, Version};

const STEPS: usize = 40;
/// Enough for every version to reach every stage.
const MAX_ROUNDS: usize = 12;

/// What has really happened to one stack.
#[derive(Clone, Default)]
struct Reality {
    /// Whether the last apply of each version succeeded, since the stack last came up to it.
    applied: BTreeMap<Version, bool>,
    has_tried_its_pin: bool,
    running: Option<Version>,
}

struct ApplyWalk {
    walk: Walk,
    stacks: Vec<Reality>,
    rejected: Vec<Version>,
}

pub fn walk(seed: u64) {
    let mut walk = Walk::start(seed);
    println!("seed {seed}, {:?}, with applies", walk.tool);
    walk.commit_on_main(&Change::RequireApplied);
    let mut walk = ApplyWalk {
        stacks: vec![Reality::default(); walk.main.stacks.len()],
        walk,
        rejected: Vec::new(),
    };
    for stack in walk.walk.main.present() {
        // They ran the first version before there were receipts.
        walk.stacks[stack].applied.insert(1, true);
        walk.apply(stack, true);
    }
    for _ in 0..STEPS {
        walk.step();
        if walk.walk.dice.one_in(5) {
            walk.walk.promote_agrees_with_check();
        }
    }
    walk.status_tells_what_runs();
    walk.a_fresh_version_reaches_every_stack();
}

impl ApplyWalk {
    fn step(&mut self) {
        let present = self.walk.main.present();
        let stack = self.walk.dice.pick(&present);
        let stage = self.walk.main.stacks[stack].stage;
        let version = self.walk.version_near(self.walk.main.pin(stack));
        let component = self.walk.tool.component();
        let mut place = stage_name(&self.walk.main, stage).to_owned();
        if self.walk.dice.one_in(3) {
            place += &format!(" --stack {}", self.name(stack));
        }
        match self.walk.dice.below(24) {
            0..=8 => self.apply(stack, true),
            9 | 10 => self.apply(stack, false),
            11..=15 => self.promote(&format!(
                "promote {component}@{} --to {place}",
                tag(version)
            )),
            16 | 17 if self.walk.main.previous(stage).is_some() => {
                self.promote(&format!("promote {component} --to {place}"));
            }
            18 => _ = self.run(&format!("rollback {component} --stage {place}")),
            19 => {
                _ = self.run(&format!(
                    "promote {component}@{} --to {place} --hotfix --reason x",
                    tag(version)
                ));
            }
            20 => self.reject(version),
            21 => self.walk.commit_on_main(&Change::Rename(stack)),
            22 if present.len() > 3 => self.walk.commit_on_main(&Change::Remove(stack)),
            _ => {
                self.walk.commit_on_main(&Change::Add {
                    stage,
                    version: self.walk.main.pin(stack),
                });
                self.stacks.push(Reality::default());
            }
        }
    }

    fn name(&self, stack: usize) -> String {
        self.walk
            .tool
            .stack_name(&self.walk.main, &self.walk.main.stacks[stack])
    }

    fn apply(&mut self, stack: usize, succeeds: bool) {
        let line = format!(
            "applied --stack {}{}",
            self.name(stack),
            if succeeds { "" } else { " --failed" }
        );
        println!("vend {line}");
        self.walk.project(&self.walk.main).vend(&line).ok();
        let pin = self.walk.main.pin(stack);
        let reality = &mut self.stacks[stack];
        reality.applied.insert(pin, succeeds);
        reality.has_tried_its_pin = true;
        if succeeds {
            reality.running = Some(pin);
        }
    }

    fn reject(&mut self, version: Version) {
        self.run(&format!(
            "reject {}@{} --reason x",
            self.walk.tool.component(),
            tag(version)
        ));
        self.rejected.push(version);
    }

    /// Commits whatever a command does, and gives the stacks that it moved.
    fn run(&mut self, line: &str) -> Vec<usize> {
        let project = self.walk.project(&self.walk.main);
        let offline = if line.starts_with("reject") {
            ""
        } else {
            " --offline"
        };
        let run = project.vend(&format!("{line}{offline}"));
        assert!(matches!(run.code, Some(0 | 1 | 3)), "{}", run.stderr);
        let mut pins = self.walk.tool.pins(&project, &self.walk.main);
        pins.retain(|(stack, version)| self.walk.main.pin(*stack) != *version);
        println!(
            "vend {line}: {pins:?} {}",
            run.stderr
                .lines()
                .find(|line| line.starts_with(['e', 'w']))
                .unwrap_or_default()
        );
        self.walk.top.commit("Command");
        for (stack, version) in &pins {
            self.stacks[*stack]
                .applied
                .retain(|known, _| known <= version);
            self.stacks[*stack].has_tried_its_pin = false;
        }
        self.walk.main = self.walk.main.after(&Change::Pins(pins.clone()), Age::Old);
        pins.into_iter().map(|(stack, _)| stack).collect()
    }

    fn promote(&mut self, line: &str) {
        let before = self.walk.main.clone();
        let reality = self.stacks.clone();
        let moved = self.run(line);
        for &stack in &moved {
            assert!(
                reality[stack].has_tried_its_pin || self.rejected.contains(&before.pin(stack)),
                "{stack} leaves a pin that was never applied"
            );
            let version = self.walk.main.pin(stack);
            let Some(previous) = before.previous(before.stacks[stack].stage) else {
                continue;
            };
            for witness in before
                .in_stage(previous)
                .into_iter()
                .filter(|witness| before.stacks[*witness].keeps(version))
            {
                // A stack that was added, and moved on before its first receipt, is taken at its
                // word.
                let predates_receipts = reality[witness]
                    .applied
                    .keys()
                    .next()
                    .is_some_and(|first| *first > version);
                assert!(
                    reality[witness].applied.get(&version) == Some(&true) || predates_receipts,
                    "{stack} takes {version}, which {witness} has not applied"
                );
            }
        }
        if !moved.is_empty() {
            assert_eq!(self.walk.project(&before).errors("--base HEAD^"), "");
        }
    }

    fn status_tells_what_runs(&self) {
        let instances = self.walk.project(&self.walk.main).instances();
        for stack in self.walk.main.present() {
            let shown = instances
                .iter()
                .find(|instance| instance["stack"] == self.name(stack))
                .unwrap();
            assert_eq!(
                shown["applied"].as_str(),
                self.stacks[stack].running.map(tag).as_deref(),
                "{stack}"
            );
        }
    }

    /// It takes only applying what is pinned, and rejecting what failed and was left.
    fn a_fresh_version_reaches_every_stack(&mut self) {
        let component = self.walk.tool.component();
        for _ in 0..MAX_ROUNDS {
            for stage in 0..STAGES {
                for stack in self.walk.main.in_stage(stage) {
                    if self.stacks[stack].applied.get(&self.walk.main.pin(stack)) != Some(&true)
                        || !self.stacks[stack].has_tried_its_pin
                    {
                        self.apply(stack, true);
                    }
                    for (version, has_succeeded) in self.stacks[stack].applied.clone() {
                        if !has_succeeded && !self.rejected.contains(&version) {
                            self.reject(version);
                        }
                    }
                }
                let main = self.walk.main.clone();
                let Some(lowest) = main
                    .in_stage(stage)
                    .into_iter()
                    .map(|stack| main.pin(stack))
                    .min()
                else {
                    continue;
                };
                let first = if main.previous(stage).is_some() {
                    lowest + 1
                } else {
                    NEWEST
                };
                for version in first..=NEWEST {
                    self.promote(&format!(
                        "promote {component}@{} --to {}",
                        tag(version),
                        stage_name(&main, stage)
                    ));
                    if main
                        .present()
                        .into_iter()
                        .any(|stack| main.pin(stack) != self.walk.main.pin(stack))
                    {
                        break;
                    }
                }
            }
            if self
                .walk
                .main
                .present()
                .into_iter()
                .all(|stack| self.stacks[stack].running == Some(NEWEST))
            {
                return;
            }
        }
        panic!("a dead end: {:?}", self.walk.main);
    }
}
