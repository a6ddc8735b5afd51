//! What holds at every point of a walk.

use serde_json::Value;

use super::layout::{NEWEST, project_folder, stage_name, tag};
use super::oracle::{Age, Change, Oracle, Version};
use super::{STAGES, Walk};
use crate::support::Dir;

/// Enough for every version to reach every stage.
const MAX_ADVICE: usize = 40;

fn advice(status: &Value) -> Vec<String> {
    let next = status["components"]
        .as_array()
        .unwrap()
        .iter()
        .flat_map(|component| component["next"].as_array().unwrap());
    next.map(|advice| advice["command"].as_str().unwrap()["vend ".len()..].to_owned())
        .collect()
}

fn status(project: &Dir) -> Value {
    project.vend("status --format json").ok().json()
}

/// Plays the waves of a preview on the oracle, up to the first that has stopped. `names` are those
/// of the oracle's stacks. A wave that is ready needs no more soak, and a later one is taken to have had it.
pub fn waves_hold(project: &Dir, line: &str, oracle: &Oracle, names: &[String]) {
    println!("vend {line}");
    let run = project.reads(&format!("{line} --format json"));
    assert!(matches!(run.code, Some(0 | 1 | 3)), "{}", run.stderr);
    let preview = run.json();
    let mut oracle = oracle.clone();
    for wave in preview["waves"].as_array().into_iter().flatten() {
        match wave["state"].as_str().unwrap() {
            "done" => continue,
            "stopped" => break,
            "ready" => {}
            _ => oracle.has_soak = false,
        }
        let version = (1..=NEWEST)
            .find(|version| wave["version"] == tag(*version))
            .unwrap();
        let is_in_wave = |stack: &usize| {
            wave["stacks"]
                .as_array()
                .unwrap()
                .iter()
                .any(|name| *name == names[*stack])
        };
        let stacks: Vec<usize> = oracle.present().into_iter().filter(is_in_wave).collect();
        let change = Change::Pins(oracle.hotfix(&stacks, version));
        // The rules stop a later wave only when its turn comes: at a held version, or at a named version
        // that the previous stage has skipped.
        let may_stop = wave["state"] == "pending"
            && (wave["version"] == preview["version"]
                || oracle.allows(&Change::Named(change.pins())));
        if may_stop && !oracle.allows(&change) {
            break;
        }
        assert!(oracle.allows(&change), "{change:?} in {preview:#}");
        oracle = oracle.after(&change, Age::Old);
    }
}

impl Walk {
    fn cold(&self, project: &Dir) -> Dir {
        project.with(
            "VEND_CACHE_DIR",
            self.top
                .beside(&format!("cache{}", self.dice.0))
                .path
                .display(),
        )
    }

    /// Checks the branch once more, in another setting. `errors` are those of the first time.
    pub fn verdict_holds_elsewhere(&mut self, change: &Change, errors: &str, has_main_moved: bool) {
        let branch = self.main.after(change, Age::Old);
        let project = self.project(&branch);
        match self.dice.below(7) {
            0 => assert_eq!(
                self.cold(&project).errors("--base main"),
                errors,
                "with a cold cache"
            ),
            1 => assert_eq!(
                self.without_prod(&branch, || project.errors("--base main")),
                errors,
                "in a sparse checkout"
            ),
            2 if self.tool.allows_stranger(&branch) => {
                let (path, text) = self.tool.stranger("third", 1001);
                assert_eq!(
                    project.write(&path, text).errors("--base main"),
                    errors,
                    "beside another stack"
                );
                project.remove(&path);
            }
            // A shallow clone trusts the branch's records, which were true of the main that it
            // left.
            3 if !has_main_moved => {
                let name = format!("shallow{}", self.dice.0);
                self.top.git(&format!(
                    "clone -q --depth 2 file://{} ../{name}",
                    self.top.path.display()
                ));
                let there = self
                    .top
                    .beside(&format!("{name}/{}", project_folder(&branch)))
                    .errors("--base HEAD^");
                assert!(
                    errors.is_empty() || !there.is_empty(),
                    "a shallow clone passes {errors}"
                );
            }
            _ => {}
        }
    }

    /// It shows the true pins and addresses, with a cold cache too, and all that it advises works.
    pub fn status_holds(&self) {
        let project = self.project(&self.main);
        let shown = status(&project);
        assert_eq!(status(&self.cold(&project)), shown);
        for stack in self
            .main
            .present()
            .into_iter()
            .map(|stack| &self.main.stacks[stack])
        {
            let name = self.tool.stack_name(&self.main, stack);
            let instance = shown["instances"]
                .as_array()
                .unwrap()
                .iter()
                .find(|instance| instance["stack"] == name)
                .unwrap();
            assert_eq!(instance["version"], tag(stack.pin()));
            assert_eq!(instance["stage"], stage_name(&self.main, stack.stage));
            assert!(
                instance["state"]
                    .as_str()
                    .is_none_or(|state| state.contains(&format!("/a{}", stack.address)))
            );
        }
        for line in advice(&shown) {
            let run = project.vend(&if line.starts_with("outdated") {
                line
            } else {
                format!("{line} --dry-run")
            });
            if run.code != Some(3) {
                run.ok();
            }
        }
    }

    /// `promote` allows a move exactly when `check --base` passes the same edit by hand, and `check`
    /// repeats each of its warnings. The manual lists the exceptions, of which the walk meets two:
    /// `promote` does not write through a symlink, and only `promote` may name a held version.
    pub fn promote_agrees_with_check(&mut self) {
        let stack = self.dice.pick(&self.main.present());
        let version = (self.main.pin(stack) + self.dice.pick(&[1, 1, 2])).min(NEWEST);
        let main = &self.main;
        if main.stacks[stack].is_linked || version == main.pin(stack) {
            return;
        }
        let project = self.project(main);
        let line = format!(
            "promote {}@{} --to {} --stack {} --offline --dry-run",
            self.tool.component(),
            tag(version),
            stage_name(main, main.stacks[stack].stage),
            self.tool.stack_name(main, &main.stacks[stack])
        );
        let promote = project.vend(&line);
        self.edit(main, &Change::Pins(vec![(stack, version)]));
        let check = project.vend("check --base HEAD");
        self.top.git("reset -q --hard");
        let story = format!(
            "vend {line}\n{}{}{}",
            promote.stderr, check.stdout, check.stderr
        );
        assert_eq!(
            check.code == Some(0),
            promote.code == Some(0) && !main.is_held(stack, version),
            "{story}"
        );
        if check.code == Some(0) {
            for warning in promote
                .stderr
                .lines()
                .filter_map(|line| line.strip_prefix("warning: "))
            {
                assert!(
                    check.stdout.contains(warning) || warning.ends_with("this command is offline"),
                    "{story}"
                );
            }
        }
    }

    /// A rollout's preview lists only waves that the oracle allows.
    pub fn rollout_holds(&mut self) {
        let version = self.dice.below(NEWEST as usize) as Version + 1;
        let line = format!("rollout {}@{}", self.tool.component(), tag(version));
        let names: Vec<String> = self
            .main
            .stacks
            .iter()
            .map(|stack| self.tool.stack_name(&self.main, stack))
            .collect();
        waves_hold(&self.project(&self.main), &line, &self.main, &names);
    }

    /// Whatever happened, following the advice gets a new version everywhere, by allowed moves.
    pub fn advice_leads_to_the_end(&mut self) {
        for stack in self.main.present() {
            if self.main.stacks[stack].is_linked {
                self.commit_on_main(&Change::Link(stack));
            }
        }
        if self.main.has_soak {
            self.commit_on_main(&Change::SwitchSoak);
        }
        let project = self.project(&self.main);
        let first = (0..STAGES)
            .find(|stage| !self.main.in_stage(*stage).is_empty())
            .unwrap();
        let mut next = Some(format!(
            "promote {}@{} --to {}",
            self.tool.component(),
            tag(NEWEST),
            stage_name(&self.main, first)
        ));
        for _ in 0..MAX_ADVICE {
            let Some(line) = next else { break };
            println!("vend {line}");
            project.vend(&format!("{line} --offline")).ok();
            let change = Change::Pins(self.tool.pins(&project, &self.main));
            assert!(
                self.main.allows(&Change::Named(change.pins())),
                "{change:?}"
            );
            self.top.commit("Advised");
            self.main = self.main.after(&change, Age::Old);
            let shown = status(&project);
            next = advice(&shown)
                .into_iter()
                .find(|line| line.starts_with("promote"))
                .or_else(|| self.name_a_held_version(&shown));
        }
        assert!(
            self.main
                .present()
                .into_iter()
                .all(|stack| self.main.pin(stack) == NEWEST),
            "{:?}",
            self.main
        );
    }

    /// `status` leaves a held version to a person's choice.
    fn name_a_held_version(&self, status: &Value) -> Option<String> {
        let components = status["components"].as_array().unwrap().iter();
        let stages: Vec<&Value> = components
            .flat_map(|component| component["stages"].as_array().unwrap())
            .collect();

        let stage = stages.iter().find(|stage| stage["held"][0].is_string())?;
        Some(format!(
            "promote {}@{} --to {}",
            self.tool.component(),
            stage["held"][0].as_str()?,
            stage["stage"].as_str()?
        ))
    }
}
