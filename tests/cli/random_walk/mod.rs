//! Random pull requests, each checked and then landed whatever the verdict, held against an oracle.

mod applies;
mod changes;
mod ci;
mod laws;
mod layout;
mod oracle;
mod providers;
mod rollouts;

use self::layout::{HOST, NEWEST, Tool, project_folder, tag};
use self::oracle::{Age, Change, Oracle, STAGES};
use crate::support::{Dir, is_full_sweep};

const PULL_REQUESTS: usize = 14;
const LONG_AGO: &str = "2024-01-15T12:00:00Z";

struct Walk {
    tool: Tool,
    /// The repository. Its commits are dated long ago.
    top: Dir,
    /// The default branch.
    main: Oracle,
    /// The last pull request, if it only moved pins.
    revertible: Option<Landed>,
    /// What the pull request under way reverts.
    reverted: Option<Change>,
    /// Whether the pull request under way adds a record to the history, or takes one out.
    is_recorded: bool,
    dice: Dice,
}

/// A seeded source of random choices.
struct Dice(u64);

impl Dice {
    fn new(seed: u64) -> Self {
        Self(seed.wrapping_mul(0x9e37_79b9_7f4a_7c15) | 1)
    }

    fn below(&mut self, bound: usize) -> usize {
        self.0 ^= self.0 << 13;
        self.0 ^= self.0 >> 7;
        self.0 ^= self.0 << 17;
        (self.0 >> 20) as usize % bound
    }

    fn one_in(&mut self, times: usize) -> bool {
        self.below(times) == 0
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }
}

struct Landed {
    commit_before: String,
    change: Change,
    undo: Change,
    is_recorded: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Landing {
    FastForward,
    Merge,
    Squash,
}

impl Walk {
    fn start(seed: u64) -> Self {
        let top = Dir::project().with("GIT_COMMITTER_DATE", LONG_AGO);
        let tool = [Tool::Atmos, Tool::Terraform, Tool::Terragrunt][seed as usize % 3];
        if tool != Tool::Atmos {
            let upstream = top.repository("hosted/acme/modules.git");
            upstream.write("vpc/main.tf", "# vpc\n").commit("Start");
            for version in 1..=NEWEST {
                upstream.git(&format!("tag {}", tag(version)));
            }
            top.git(&format!(
                "config --global url.{}.insteadOf {HOST}",
                top.beside("hosted").path.display()
            ));
        }
        let mut walk = Self {
            tool,
            top,
            main: Oracle::starting(&[0, 1, 1, 2], 1),
            revertible: None,
            reverted: None,
            is_recorded: false,
            dice: Dice::new(seed),
        };
        tool.write(&walk.project(&walk.main), None, &walk.main);
        walk.top.commit("Start");
        walk.commit_on_main(&Change::Pins((0..4).map(|stack| (stack, 2)).collect()));
        walk
    }

    fn project(&self, oracle: &Oracle) -> Dir {
        self.top
            .beside(&format!("project/{}", project_folder(oracle)))
    }

    fn commit_on_main(&mut self, change: &Change) {
        println!("on main: {change:?}");
        self.edit(&self.main, change);
        self.top.commit("Edit");
        self.main = self.main.after(change, Age::Old);
    }

    fn pull_request(&mut self) {
        self.top.git("switch -qC topic");
        let mut change = self.make_change();
        self.top.commit("Change");
        let has_main_moved = self.dice.one_in(4);
        if has_main_moved {
            self.take_main_in(&mut change);
        }
        let is_allowed = self.main.allows(&change);
        let errors = self
            .project(&self.main.after(&change, Age::Old))
            .errors("--base main");
        assert_eq!(errors.is_empty(), is_allowed, "{change:?}: {errors}");
        self.verdict_holds_elsewhere(&change, &errors, has_main_moved);

        let reverted = self.reverted.take();
        self.revertible = None;
        let pins = change.pins();
        if !has_main_moved && !pins.is_empty() {
            let old_pins = pins
                .iter()
                .map(|(stack, _)| (*stack, self.main.pin(*stack)));
            self.revertible = Some(Landed {
                commit_before: self.top.git("rev-parse main"),
                change: change.clone(),
                undo: match reverted {
                    Some(hotfix @ Change::Hotfix(_)) => hotfix,
                    _ if self.is_recorded => Change::Named(old_pins.collect()),
                    _ => Change::Pins(old_pins.collect()),
                },
                is_recorded: self.is_recorded,
            });
        }
        let landing = self
            .dice
            .pick(&[Landing::FastForward, Landing::Merge, Landing::Squash]);
        let age = self.land(landing);
        self.main = self.main.after(&change, age);
    }

    /// Two commits that move one stack. The first counts only if it lands as a commit of its own.
    fn pull_request_of_two(&mut self) {
        self.top.git("switch -qC topic");
        let stack = self.dice.pick(&self.main.present());
        let first = self.promote_one(stack);
        self.top.commit("First");
        let between = self.main.after(&first, Age::Old);
        let pins = vec![(stack, self.version_near(between.pin(stack)))];
        // `promote` has named the version, if the second commit leaves it.
        let second = if pins == first.pins() {
            Change::Named(pins)
        } else {
            Change::Pins(pins)
        };
        println!("and then {second:?}");
        self.edit(&between, &second);
        self.top.commit("Second");
        let errors = self.project(&self.main).errors("--base main");
        assert!(
            !errors.is_empty() || self.main.allows(&second),
            "{second:?} passes"
        );

        let landing = self
            .dice
            .pick(&[Landing::FastForward, Landing::Merge, Landing::Squash]);
        let age = self.land(landing);
        if landing == Landing::FastForward {
            self.main = between;
        }
        self.main = self.main.after(&second, age);
        self.revertible = None;
    }

    /// Main moves on, and wins any conflict.
    fn take_main_in(&mut self, change: &mut Change) {
        self.top.git("switch -q main");
        let stack = self.dice.pick(&self.main.present());
        // Such a revert would take the record of a move away, and leave the move.
        let spoils_revert = self
            .reverted
            .iter()
            .flat_map(Change::pins)
            .any(|(moved, _)| moved == stack);
        if let Some(pins) = change.pins_mut()
            && !spoils_revert
        {
            let version = self.version_near(self.main.pin(stack));
            if version != self.main.pin(stack) {
                pins.retain(|(moved, _)| *moved != stack);
            }
            self.commit_on_main(&Change::Pins(vec![(stack, version)]));
        } else {
            self.top
                .write("notes.txt", self.dice.0.to_string())
                .commit("Note");
        }
        self.top.git("switch -q topic");
        let line = self.dice.pick(&[
            "merge -q --no-edit -X theirs main",
            "rebase -q -X ours main",
        ]);
        println!("git {line}");
        self.top.git(line);
    }

    fn land(&mut self, landing: Landing) -> Age {
        let age = if landing != Landing::FastForward && self.dice.one_in(2) {
            Age::Fresh
        } else {
            Age::Old
        };
        println!("lands by {landing:?}, {age:?}");
        let top = match age {
            Age::Old => self.top.clone(),
            Age::Fresh => self.top.with("GIT_COMMITTER_DATE", ""),
        };
        top.git("switch -q main");
        top.git(match landing {
            Landing::FastForward => "merge -q --ff-only topic",
            Landing::Merge => "merge -q --no-ff --no-edit topic",
            Landing::Squash => "merge -q --squash topic",
        });
        if landing == Landing::Squash {
            top.commit("Squash");
        }
        age
    }
}

fn walk(seed: u64) {
    let mut walk = Walk::start(seed);
    println!("seed {seed}, {:?}", walk.tool);
    for _ in 0..PULL_REQUESTS {
        if walk.dice.one_in(10) {
            walk.pull_request_of_two();
        } else {
            walk.pull_request();
        }
        if walk.dice.one_in(3) {
            walk.status_holds();
        }
        if walk.dice.one_in(3) {
            walk.promote_agrees_with_check();
        }
        if walk.dice.one_in(4) {
            walk.rollout_holds();
        }
    }
    walk.advice_leads_to_the_end();
}

/// `VEND_SEEDS=A..B` asks for other walks. With `--nocapture` each tells its story.
#[test]
fn lockstep_holds_on_random_walks() {
    for_each_seed(walk, 3);
}

#[test]
fn only_what_was_applied_goes_on() {
    for_each_seed(applies::walk, 3);
}

#[test]
fn rollouts_and_trains_move_only_what_the_rules_allow() {
    for_each_seed(rollouts::walk, 1);
}

#[test]
fn a_provider_keeps_lockstep_whether_or_not_it_is_listed() {
    for_each_seed(providers::walk, 2);
}

#[test]
fn the_history_equals_what_a_messy_pipeline_applied() {
    for_each_seed(ci::walk, 2);
}

/// `cargo test` takes the `usual` number of seeds, and the full sweep ten times as many.
fn for_each_seed(walk: fn(u64), usual: u64) {
    let count = if is_full_sweep() { 10 * usual } else { usual };
    let seeds = std::env::var("VEND_SEEDS").unwrap_or(format!("0..{count}"));
    let (first, end) = seeds.split_once("..").unwrap();
    let seeds = first.parse().unwrap()..end.parse().unwrap();
    let failed: Vec<u64> = seeds
        .filter(|seed| std::panic::catch_unwind(|| walk(*seed)).is_err())
        .collect();
    assert!(failed.is_empty(), "these seeds failed: {failed:?}");
}
