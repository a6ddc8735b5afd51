//! What is true of every commit, and what the manual allows. It knows nothing of files, git or
//! vend.

use std::collections::BTreeSet;

pub type Version = u32;

pub const STAGES: usize = 3;
const SOAKING_STAGE: usize = 1;

/// Stacks, by their place in the oracle, each with a version.
pub type Pins = Vec<(usize, Version)>;

/// Whether a commit is older than the soak.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Age {
    Old,
    Fresh,
}

#[derive(Clone, Debug)]
pub struct Stack {
    pub stage: usize,
    pub name: usize,
    pub address: usize,
    pub is_linked: bool,
    pub is_removed: bool,
    /// Oldest first, so that the pin is the last.
    kept: Vec<(Version, Age)>,
    lowest: Version,
}

impl Stack {
    pub fn pin(&self) -> Version {
        self.kept.last().unwrap().0
    }

    pub fn keeps(&self, version: Version) -> bool {
        self.kept.iter().any(|(kept, _)| *kept == version)
    }
}

#[derive(Clone, Debug)]
pub enum Change {
    Nothing,
    Pins(Pins),
    /// A move that may take a held version: `promote` named the version, or the change reverts a
    /// recorded rollback.
    Named(Pins),
    /// A move that is recorded as an exception.
    Hotfix(Pins),
    Reject(Version),
    /// Declares that a version carries the team's patch.
    Patch(Version),
    Add {
        stage: usize,
        version: Version,
    },
    Remove(usize),
    Rename(usize),
    Readdress(usize),
    RenameAndReaddress(usize),
    /// Makes a stack's file a symlink, or a plain file again.
    Link(usize),
    RenameStage,
    MoveProject,
    Namesake,
    SwitchMode,
    SwitchSoak,
    RequireApplied,
}

impl Change {
    pub fn pins_mut(&mut self) -> Option<&mut Pins> {
        match self {
            Self::Pins(pins) | Self::Named(pins) | Self::Hotfix(pins) => Some(pins),
            _ => None,
        }
    }

    pub fn pins(&self) -> Pins {
        self.clone().pins_mut().cloned().unwrap_or_default()
    }
}

/// The default branch, with all that its past has left.
#[derive(Clone, Debug, Default)]
pub struct Oracle {
    pub stacks: Vec<Stack>,
    rejected: BTreeSet<Version>,
    held: BTreeSet<(usize, Version)>,
    patched: BTreeSet<Version>,
    pub may_skip: bool,
    pub has_soak: bool,
    pub requires_applied: bool,
    pub has_namesake: bool,
    pub stage_renames: usize,
    pub project_moves: usize,
    names_used: usize,
}

impl Oracle {
    /// One stack for each entry of `stages`, all on `version`.
    pub fn starting(stages: &[usize], version: Version) -> Self {
        stages.iter().fold(Self::default(), |oracle, &stage| {
            oracle.after(&Change::Add { stage, version }, Age::Old)
        })
    }

    pub fn is_held(&self, stack: usize, version: Version) -> bool {
        self.held.contains(&(self.stacks[stack].stage, version))
    }

    fn loses_patch(&self, stack: usize, version: Version) -> bool {
        self.patched.contains(&self.pin(stack)) && !self.patched.contains(&version)
    }

    pub fn present(&self) -> Vec<usize> {
        (0..self.stacks.len())
            .filter(|stack| !self.stacks[*stack].is_removed)
            .collect()
    }

    pub fn in_stage(&self, stage: usize) -> Vec<usize> {
        let mut stacks = self.present();
        stacks.retain(|stack| self.stacks[*stack].stage == stage);
        stacks
    }

    pub fn pin(&self, stack: usize) -> Version {
        self.stacks[stack].pin()
    }

    pub fn after(&self, change: &Change, age: Age) -> Self {
        let mut next = self.clone();
        next.names_used += 1;
        let fresh = next.names_used;
        match *change {
            Change::Nothing => {}
            Change::Pins(ref pins) | Change::Named(ref pins) | Change::Hotfix(ref pins) => {
                for (stack, version) in pins {
                    next.move_to(*stack, *version, age);
                }
            }
            Change::Reject(version) => _ = next.rejected.insert(version),
            Change::Patch(version) => _ = next.patched.insert(version),
            Change::Add { stage, version } => next.add(stage, version, age),
            Change::Remove(stack) => next.stacks[stack].is_removed = true,
            Change::Rename(stack) => next.stacks[stack].name = fresh,
            Change::Readdress(stack) => next.stacks[stack].address = fresh,
            Change::RenameAndReaddress(stack) => {
                next.stacks[stack].is_removed = true;
                next.add(self.stacks[stack].stage, self.pin(stack), age);
            }
            Change::Link(stack) => next.stacks[stack].is_linked ^= true,
            Change::RenameStage => next.stage_renames += 1,
            Change::MoveProject => next.project_moves += 1,
            Change::Namesake => next.has_namesake ^= true,
            Change::SwitchMode => next.may_skip ^= true,
            Change::SwitchSoak => next.has_soak ^= true,
            Change::RequireApplied => next.requires_applied = true,
        }
        next
    }

    fn add(&mut self, stage: usize, version: Version, age: Age) {
        self.stacks.push(Stack {
            stage,
            name: self.names_used,
            address: self.names_used,
            is_linked: false,
            is_removed: false,
            kept: vec![(version, age)],
            lowest: version,
        });
    }

    fn move_to(&mut self, stack: usize, version: Version, age: Age) {
        let stack = &mut self.stacks[stack];
        if version > stack.pin() {
            self.held.remove(&(stack.stage, version));
        }
        while let Some((dropped, _)) = stack.kept.pop_if(|(kept, _)| *kept > version) {
            self.held.insert((stack.stage, dropped));
        }
        if !stack.keeps(version) {
            stack.kept.push((version, age));
        }
        stack.lowest = stack.lowest.min(version);
    }

    pub fn previous(&self, stage: usize) -> Option<usize> {
        (0..stage).rfind(|earlier| !self.in_stage(*earlier).is_empty())
    }

    /// What the stage's stacks keep, removed ones too.
    fn kept(&self, stage: usize) -> Vec<(Version, Age)> {
        self.stacks
            .iter()
            .filter(|stack| stack.stage == stage)
            .flat_map(|stack| stack.kept.clone())
            .collect()
    }

    fn keeps(&self, stage: usize, version: Version) -> bool {
        self.kept(stage).iter().any(|(kept, _)| *kept == version)
    }

    fn is_offered(&self, stage: usize, version: Version) -> bool {
        if self.rejected.contains(&version) {
            return false;
        }
        let Some(previous) = self.previous(stage) else {
            return true;
        };
        let is_soaking = self.has_soak
            && previous == SOAKING_STAGE
            && self.kept(previous).contains(&(version, Age::Fresh));
        let mut witnesses = self
            .in_stage(previous)
            .into_iter()
            .map(|stack| &self.stacks[stack]);
        self.keeps(previous, version)
            && !is_soaking
            && witnesses.all(|stack| stack.keeps(version) || stack.lowest > version)
    }

    /// Oldest first.
    fn owed(&self, stack: usize) -> BTreeSet<Version> {
        let stage = self.stacks[stack].stage;
        let kept = self
            .previous(stage)
            .map(|previous| self.kept(previous))
            .unwrap_or_default();
        kept.into_iter()
            .map(|(version, _)| version)
            .filter(|version| *version > self.pin(stack) && self.is_offered(stage, *version))
            .filter(|version| !self.loses_patch(stack, *version))
            .collect()
    }

    /// Whether `check --base` may pass a change.
    pub fn allows(&self, change: &Change) -> bool {
        let next = self.after(change, Age::Fresh);
        match *change {
            Change::Pins(ref pins) => {
                let takes_held = |(stack, version): &(usize, Version)| {
                    *version > self.pin(*stack) && self.is_held(*stack, *version)
                };
                !pins.iter().any(takes_held) && self.allows(&Change::Named(pins.clone()))
            }
            Change::Named(ref pins) => pins
                .iter()
                .all(|(stack, version)| self.allows_move(&next, *stack, *version)),
            Change::Add { stage, version } => {
                let is_barred =
                    self.rejected.contains(&version) || self.held.contains(&(stage, version));
                let is_in_step = self
                    .in_stage(stage)
                    .iter()
                    .all(|stack| self.pin(*stack) == version);
                if self.keeps(stage, version) {
                    is_in_step || !is_barred
                } else {
                    self.is_offered(stage, version) && !is_barred
                }
            }
            Change::Readdress(_) | Change::RenameAndReaddress(_) => false,
            _ => true,
        }
    }

    fn allows_move(&self, next: &Self, stack: usize, version: Version) -> bool {
        let stage = self.stacks[stack].stage;
        let is_offered = self.is_offered(stage, version) && next.is_offered(stage, version);
        if version <= self.pin(stack) {
            return self.keeps(stage, version) || is_offered;
        }
        let is_still_kept = |owed: &Version| {
            self.previous(stage)
                .is_some_and(|previous| next.keeps(previous, *owed))
        };
        is_offered
            && !self.loses_patch(stack, version)
            && (self.may_skip || !self.owed(stack).range(..version).any(is_still_kept))
    }

    /// What `promote` does without a version, where the first stage can choose from `available`.
    pub fn promote_next(&self, selected: &[usize], available: &[Version]) -> Pins {
        let stage = self.stacks[selected[0]].stage;
        let is_first = self.previous(stage).is_none();
        let version = if is_first {
            available
                .iter()
                .copied()
                .filter(|version| !self.rejected.contains(version))
                .max()
        } else {
            selected.iter().flat_map(|stack| self.owed(*stack)).min()
        };
        let Some(version) = version.filter(|version| !self.held.contains(&(stage, *version)))
        else {
            return Pins::new();
        };
        let mut movers = selected.to_vec();
        movers.retain(|stack| is_first || self.owed(*stack).contains(&version));
        self.promote(&movers, version)
    }

    pub fn hotfix(&self, selected: &[usize], version: Version) -> Pins {
        selected
            .iter()
            .filter(|stack| self.pin(**stack) < version)
            .map(|stack| (*stack, version))
            .collect()
    }

    pub fn promote(&self, selected: &[usize], version: Version) -> Pins {
        self.if_allowed(self.hotfix(selected, version))
    }

    pub fn roll_back_to(&self, selected: &[usize], version: Version) -> Pins {
        self.if_allowed(
            selected
                .iter()
                .filter(|stack| self.pin(**stack) > version)
                .map(|stack| (*stack, version))
                .collect(),
        )
    }

    pub fn roll_back(&self, selected: &[usize]) -> Pins {
        let newest = selected.iter().map(|stack| self.pin(*stack)).max().unwrap();
        let before = |kept: &[(Version, Age)]| {
            kept.iter()
                .map(|(version, _)| *version)
                .filter(|version| *version < newest)
                .max()
        };
        let movers = selected.iter().filter(|stack| self.pin(**stack) == newest);
        let targets = movers.map(|index| {
            let stack = &self.stacks[*index];
            Some((
                *index,
                before(&stack.kept).or(before(&self.kept(stack.stage)))?,
            ))
        });
        targets.collect::<Option<Pins>>().unwrap_or_default()
    }

    fn if_allowed(&self, pins: Pins) -> Pins {
        if self.allows(&Change::Named(pins.clone())) {
            pins
        } else {
            Pins::new()
        }
    }
}
