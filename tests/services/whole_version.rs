//! Whenever `check --base` passes, prod loads under a version what staging loaded under it. The witness is
//! the real `terraform get`, on module trees and edits that are drawn from a seed.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use serde_json::Value;

use crate::programs::tool;
use crate::support::Dir;
use crate::support::registry::Registry;

const STAGES: [&str; 3] = ["dev", "staging", "prod"];
const FOLDERS: usize = 5;
const STEPS: usize = 40;

/// A linear congruential generator, so that a seed gives the same story everywhere.
struct Dice(u64);

impl Dice {
    fn below(&mut self, bound: usize) -> usize {
        self.0 = self
            .0
            .wrapping_mul(6_364_136_223_846_793_005)
            .wrapping_add(1_442_695_040_888_963_407);
        (self.0 >> 33) as usize % bound
    }
}

struct Story {
    project: Dir,
    registry: Registry,
    program: PathBuf,
    dice: Dice,
    /// Under `nested_modules: remote` a range is the team's own risk, so such stories have only local calls.
    has_remote_calls: bool,
    clock: usize,
    /// What staging loaded under each version, when it last ran that version.
    staged: BTreeMap<String, BTreeMap<String, String>>,
    comparisons: usize,
}

impl Story {
    fn mark(&mut self) -> String {
        self.clock += 1;
        format!(
            "output \"mark\" {{\n  value = \"mark-{}\"\n}}\n",
            self.clock
        )
    }

    /// `m0` is the component. A folder calls only folders with higher numbers, so there is no cycle.
    fn write_folder(&mut self, index: usize) {
        let mut text = self.mark();
        for callee in index + 1..FOLDERS {
            let path = ["", "/inner"][self.dice.below(2)];
            if self.dice.below(2) == 0 {
                text +=
                    &format!("module \"m{callee}\" {{\n  source = \"../m{callee}{path}\"\n}}\n");
            }
        }
        if self.has_remote_calls {
            text += &[
                String::new(),
                self.registry.call("label", "~> 1.0"),
                self.registry.git_call("label", "?ref=main"),
            ][self.dice.below(3)];
        }
        let inner = self.mark()
            + ["", "module \"last\" {\n  source = \"../../last\"\n}\n"][self.dice.below(2)];
        self.project
            .write(&format!("modules/m{index}/main.tf"), text)
            .write(&format!("modules/m{index}/inner/main.tf"), inner);
    }

    fn publish(&mut self) {
        let mark = self.mark();
        self.registry.publish(
            "label",
            &format!("1.{}.0", self.clock),
            &[("main.tf", &mark)],
        );
    }

    /// A stage's version, and the marks in each module that the program loads for it, by the module's address.
    fn loaded(&self, stage: &str) -> (String, BTreeMap<String, String>) {
        let root = self.project.beside(&format!("project/envs/{stage}"));
        root.run(&self.program, "get").ok();
        let manifest: Value =
            serde_json::from_str(&root.read(".terraform/modules/modules.json")).unwrap();
        let mut marks = BTreeMap::new();
        for module in manifest["Modules"].as_array().unwrap() {
            let dir = module["Dir"].as_str().unwrap();
            let files = root
                .tree(dir)
                .into_iter()
                .filter(|(name, _)| name.ends_with(".tf") && !name.contains('/'));
            let text: String = files
                .map(|(_, bytes)| crate::support::text(bytes))
                .collect();
            marks.insert(
                module["Key"].as_str().unwrap().to_owned(),
                text.lines().filter(|line| line.contains("mark-")).collect(),
            );
        }
        root.remove(".terraform");
        (
            root.read("main.tf").split('"').nth(3).unwrap().to_owned(),
            marks,
        )
    }

    /// Merges the working tree if `check --base` passes it, and then looks at what the stages load.
    fn propose(&mut self, context: &str) {
        if self
            .project
            .commit("Change")
            .vend("check --base HEAD^")
            .code
            != Some(0)
        {
            self.project.git("reset -q --hard HEAD^");
            return;
        }
        let (version, marks) = self.loaded("staging");
        if let Some(before) = self
            .staged
            .insert(version, marks.clone())
            .filter(|_| self.has_remote_calls)
        {
            assert_eq!(
                before, marks,
                "staging's code changed under its version, {context}"
            );
        }
        let (version, marks) = self.loaded("prod");
        assert_eq!(
            self.staged[&version], marks,
            "prod loads other code than staging did, {context}"
        );
        self.comparisons += 1;
    }

    fn step(&mut self, settings: &str) {
        match self.dice.below(10) {
            0 | 1 => {
                let index = self.dice.below(FOLDERS);
                self.write_folder(index);
            }
            2 => {
                let file = [
                    "modules/last/main.tf".to_owned(),
                    format!("modules/m{}/more.tf", self.dice.below(FOLDERS)),
                ][self.dice.below(2)]
                .clone();
                let mark = self
                    .mark()
                    .replace("\"mark\"", &format!("\"mark{}\"", self.clock));
                self.project.write(&file, mark);
            }
            3 => self.publish(),
            4 => {
                self.write_folder(0);
                self.project
                    .vend(&format!("pull m0@1.{}.0", self.clock))
                    .ok();
            }
            // A team leaves `remote`, perhaps along with an edit.
            5 if self.dice.below(4) == 0 && settings.contains("remote") => {
                let index = self.dice.below(FOLDERS);
                self.write_folder(index);
                self.project.write("vend.yaml", "").vend("pull").ok();
            }
            _ => {
                // A promotion that is refused changes nothing.
                self.project
                    .vend(&format!("promote m0 --to {}", STAGES[self.dice.below(3)]));
            }
        }
    }
}

fn play(program: PathBuf, first_seed: u64) {
    let mut newer_in_prod = 0;
    for (seed, settings) in (first_seed..).zip([
        "",
        "nested_modules: remote\n",
        "",
        "nested_modules: remote\n",
    ]) {
        let project = Dir::project().with("CHECKPOINT_DISABLE", 1);
        let registry = Registry::start(&project, Duration::ZERO);
        let mut story = Story {
            project,
            registry,
            program: program.clone(),
            dice: Dice(seed),
            has_remote_calls: settings.is_empty(),
            clock: 0,
            staged: BTreeMap::new(),
            comparisons: 0,
        };
        story.publish();
        for index in 0..FOLDERS {
            story.write_folder(index);
        }
        let mark = story.mark();
        story
            .project
            .write("modules/last/main.tf", mark)
            .write("vend.yaml", settings);
        for stage in STAGES {
            story.project.write(
                &format!("envs/{stage}/main.tf"),
                "module \"app\" {\n  source = \"../../modules/m0\"\n}\n",
            );
        }
        story.project.write(
            "vend.yaml",
            format!("{settings}check: {{rules: {{branch-pin: warning}}}}\n"),
        );
        story.project.commit("Start").vend("adopt m0").ok();
        story.propose("after the adoption");
        for step in 0..STEPS {
            story.step(settings);
            story.propose(&format!("at step {step} of seed {seed}"));
        }
        assert!(
            story.comparisons > STEPS / 2,
            "seed {seed} had only {} changes that passed",
            story.comparisons
        );
        newer_in_prod += usize::from(!story.loaded("prod").0.ends_with("1.0.0"));
    }
    assert!(newer_in_prod > 0, "no story took a new version to prod");
}

#[test]
fn prod_loads_what_staging_loaded_with_terraform_1_5_7() {
    play(
        PathBuf::from(
            std::env::var_os("VEND_TEST_TERRAFORM_1_5").expect("run scripts/service-tests"),
        )
        .join("terraform"),
        0,
    );
}

#[test]
fn prod_loads_what_staging_loaded_with_the_newest_terraform() {
    play(tool("terraform"), 10);
}

#[test]
fn prod_loads_what_staging_loaded_with_opentofu() {
    play(tool("tofu"), 20);
}
