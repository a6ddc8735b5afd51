//! What a pull request of the walk does: a command whose result the oracle foretells, or an edit by
//! hand.

use super::layout::{NEWEST, Tool, project_folder, stage_name, tag};
use super::oracle::{Age, Change, Oracle, Pins, Version};
use super::{STAGES, Walk};

impl Walk {
    /// The newest version is left for the end of the walk.
    pub fn version_near(&mut self, pin: Version) -> Version {
        (pin + self.dice.pick(&[0, 1, 1, 3, 3, 3, 3, 4, 5]))
            .saturating_sub(2)
            .clamp(1, NEWEST - 1)
    }

    pub fn make_change(&mut self) -> Change {
        self.is_recorded = self.dice.one_in(2);
        if self.is_recorded {
            return self.run_command();
        }
        if self.dice.one_in(4)
            && let Some(landed) = self.revertible.take()
        {
            println!("revert: {:?}", landed.undo);
            self.top
                .git(&format!("read-tree -u --reset {}", landed.commit_before));
            self.is_recorded = landed.is_recorded;
            self.reverted = Some(landed.change);
            return landed.undo;
        }
        let change = self.choose_edit();
        println!("by hand: {change:?}");
        self.edit(&self.main, &change);
        change
    }

    fn choose_edit(&mut self) -> Change {
        let present = self.main.present();
        let stack = self.dice.pick(&present);
        let other = self.dice.pick(&present);
        let version = self.version_near(self.main.pin(stack));
        let stage_of = |stack: usize| self.main.stacks[stack].stage;
        let is_in_two_stages = stage_of(stack) != stage_of(other);

        let change = match self.dice.below(22) {
            0..=2 if is_in_two_stages => Change::Pins(vec![(stack, version), (other, version)]),
            3..=5 => Change::Add {
                stage: self.dice.below(STAGES),
                version,
            },
            6 | 7 if present.len() > 2 => Change::Remove(stack),
            8 | 9 => Change::Rename(stack),
            10 => Change::Readdress(stack),
            11 => Change::RenameAndReaddress(stack),
            12 => Change::Link(stack),
            13 if !self.main.in_stage(1).is_empty() => Change::RenameStage,
            14 => Change::MoveProject,
            15 => Change::Namesake,
            16 => Change::SwitchMode,
            17 => Change::SwitchSoak,
            _ => Change::Pins(vec![(stack, version)]),
        };
        let after = self.main.after(&change, Age::Old);
        if after.has_namesake && !self.tool.allows_stranger(&after) {
            return Change::Pins(vec![(stack, version)]);
        }
        change
    }

    pub fn edit(&self, old: &Oracle, change: &Change) {
        let new = old.after(change, Age::Old);
        if matches!(change, Change::MoveProject) {
            self.top.git(&format!(
                "mv {} {}",
                project_folder(old),
                project_folder(&new)
            ));
        }
        let project = self.project(&new);
        self.tool.write(&project, Some(old), &new);
        // The pages have a heading for each stage.
        if matches!(change, Change::RenameStage) {
            project.vend("history --sync").ok();
        }
    }

    fn run_command(&mut self) -> Change {
        let stack = self.dice.pick(&self.main.present());
        let stage = self.main.stacks[stack].stage;
        let version = self.version_near(self.main.pin(stack));
        let is_canary = self.dice.one_in(3);
        let choice = self.dice.below(14);
        let main = &self.main;
        let mut selected = main.in_stage(stage);
        let mut place = stage_name(main, stage).to_owned();
        if is_canary {
            selected = vec![stack];
            place += &format!(
                " --stack {}",
                self.tool.stack_name(main, &main.stacks[stack])
            );
        }
        let component = self.tool.component();
        let named = format!("{component}@{}", tag(version));
        // Left to choose, a first stage would take the version that is kept for the end.
        let takes_newest =
            self.tool == Tool::Atmos && (0..stage).all(|earlier| main.in_stage(earlier).is_empty());
        let (line, pins) = match choice {
            0..=4 if !takes_newest => (
                format!("promote {component} --to {place}"),
                main.promote_next(&selected, &self.tool.available(main)),
            ),
            5 | 6 => (
                format!("rollback {component} --stage {place}"),
                main.roll_back(&selected),
            ),
            7 => (
                format!("rollback {named} --stage {place}"),
                main.roll_back_to(&selected, version),
            ),
            8 => {
                let pins = main.hotfix(&selected, version);
                return Change::Hotfix(self.expect(
                    &format!("promote {named} --to {place} --hotfix --reason x"),
                    pins,
                ));
            }
            9 => {
                return self.leave_the_pins(
                    &format!("reject {named} --reason x"),
                    Change::Reject(version),
                );
            }
            10 => return self.leave_the_pins("history --sync", Change::Nothing),
            _ => (
                format!("promote {named} --to {place}"),
                main.promote(&selected, version),
            ),
        };
        Change::Named(self.expect(&line, pins))
    }

    pub fn promote_one(&mut self, stack: usize) -> Change {
        let main = &self.main;
        let version = (main.pin(stack) + 1).min(NEWEST - 1);
        let line = format!(
            "promote {}@{} --to {} --stack {}",
            self.tool.component(),
            tag(version),
            stage_name(main, main.stacks[stack].stage),
            self.tool.stack_name(main, &main.stacks[stack])
        );
        let pins = main.promote(&[stack], version);
        Change::Pins(self.expect(&line, pins))
    }

    fn leave_the_pins(&self, line: &str, change: Change) -> Change {
        println!("vend {line}");
        self.project(&self.main).vend(line).ok();
        change
    }

    /// Runs a move, now and then with prod outside a sparse checkout. It must move just these pins,
    /// or none where one cannot be written.
    fn expect(&mut self, line: &str, mut pins: Pins) -> Pins {
        let is_sparse = self.dice.one_in(6);
        let mut stacks = pins.iter().map(|(stack, _)| &self.main.stacks[*stack]);
        if stacks.any(|stack| stack.is_linked || (is_sparse && stack.stage == STAGES - 1)) {
            pins.clear();
        }
        println!("vend {line}: {pins:?}, sparse: {is_sparse}");
        let project = self.project(&self.main);
        let command = || project.vend(&format!("{line} --offline"));
        let run = if is_sparse {
            self.without_prod(&self.main, command)
        } else {
            command()
        };
        if pins.is_empty() {
            assert!(matches!(run.code, Some(0 | 1 | 3)), "{}", run.stderr);
            assert_eq!(self.top.git("status --short"), "", "{}", run.stdout);
        } else {
            run.ok();
        }
        let expected = self.main.after(&Change::Pins(pins.clone()), Age::Old);
        assert_eq!(self.tool.differences(&project, &expected), [""; 0]);
        pins
    }

    pub fn without_prod<T>(&self, oracle: &Oracle, work: impl FnOnce() -> T) -> T {
        self.top.git(&format!(
            "sparse-checkout set --no-cone /* !/{}/{}/prod/",
            project_folder(oracle),
            self.tool.stacks_folder()
        ));
        let result = work();
        self.top.git("sparse-checkout disable");
        result
    }
}
