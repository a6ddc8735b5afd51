//! Random commands, hand edits and reverts, held against a plain model of lockstep.

use crate::support::{Dir, is_full_sweep};

const STAGES: [&str; 3] = ["dev", "staging", "prod"];
/// Each stack with its stage.
const STACKS: [(&str, usize); 4] = [
    ("dev/a", 0),
    ("staging/a", 1),
    ("staging/b", 1),
    ("prod/a", 2),
];

const VERSIONS: u64 = 5;

/// The versions that each stack keeps, its pin last, and those that are rejected.
struct Model {
    kept: [Vec<u64>; 4],
    rejected: Vec<u64>,
}

impl Model {
    fn pin(&self, stack: usize) -> u64 {
        *self.kept[stack].last().unwrap()
    }

    fn has_passed(&self, stage: usize, version: u64) -> bool {
        !self.rejected.contains(&version)
            && (0..STACKS.len())
                .filter(|stack| STACKS[*stack].1 == stage)
                .all(|stack| self.kept[stack].contains(&version))
    }

    fn allows(&self, stack: usize, to: u64) -> bool {
        let stage = STACKS[stack].1;
        let offered = |version| {
            if stage == 0 {
                !self.rejected.contains(&version)
            } else {
                self.has_passed(stage - 1, version)
            }
        };
        if to < self.pin(stack) {
            return offered(to)
                || (0..STACKS.len())
                    .any(|other| STACKS[other].1 == stage && self.kept[other].contains(&to));
        }
        offered(to) && (stage == 0 || !(self.pin(stack) + 1..to).any(offered))
    }

    /// Takes in the project's pins, and says whether lockstep allowed every move.
    fn follow(&mut self, project: &Dir) -> bool {
        let pins = STACKS.map(|(name, _)| {
            project
                .read(&format!("stacks/{name}.yaml"))
                .trim()
                .rsplit('/')
                .next()
                .unwrap()
                .parse::<u64>()
                .unwrap()
        });
        let allowed = (0..STACKS.len())
            .all(|stack| pins[stack] == self.pin(stack) || self.allows(stack, pins[stack]));
        for (kept, pin) in self.kept.iter_mut().zip(pins) {
            kept.retain(|version| *version < pin);
            kept.push(pin);
        }
        allowed
    }
}

fn walk(seed: u64) {
    let mut state = seed.wrapping_mul(0x9e37_79b9_7f4a_7c15) | 1;
    let mut below = |bound: u64| {
        state ^= state << 13;
        state ^= state >> 7;
        state ^= state << 17;
        (state >> 20) % bound
    };
    let project = Dir::project();
    for version in 1..=VERSIONS {
        project.folder(&version.to_string());
    }
    for (stack, _) in &STACKS {
        project.pin(stack, "2");
    }
    project.commit("Start");
    let mut model = Model {
        kept: std::array::from_fn(|_| vec![2]),
        rejected: Vec::new(),
    };
    let mut story = Vec::new();
    let mut can_revert = false;
    for _ in 0..30 {
        let (stack, stage) = STACKS[below(4) as usize];
        let version = 1 + below(VERSIONS);
        let stage = STAGES[stage];
        let line = match below(12) {
            0..=2 => format!("promote vpc --to {stage}"),
            3 => format!("promote vpc --to {stage} --stack {stack}"),
            4 | 5 => format!("promote vpc@{version} --to {stage}"),
            6 => format!("rollback vpc --stage {stage}"),
            7 if below(2) == 0 => format!("rollback vpc@{version} --stage {stage}"),
            7 => format!("promote vpc@{version} --to {stage} --hotfix --reason x"),
            8 if below(2) == 0 => format!("reject vpc@{version} --reason x"),
            8 => "history --sync".to_owned(),
            9 if can_revert => "revert".to_owned(),
            _ => format!("edit {stack} {version}"),
        };
        story.push(line.clone());
        let run = (line != "revert" && !line.starts_with("edit"))
            .then(|| project.vend(&format!("{line} --format json")));
        match &run {
            Some(run) if run.code != Some(0) => {
                assert!(
                    run.code == Some(1) && project.git("status --short").is_empty(),
                    "seed {seed}: {story:?}"
                );
            }
            Some(_) if line.starts_with("reject") => model.rejected.push(version),
            Some(_) => {}
            None if line == "revert" => _ = project.git("revert --no-commit HEAD"),
            None => _ = project.pin(stack, &version.to_string()),
        }
        can_revert = !project.git("status --short").is_empty()
            && (line.starts_with("promote") || line.starts_with("edit"));
        let allowed = model.follow(&project);
        let errors = project.commit(&line).errors("--base HEAD^");
        match run {
            Some(run) => assert!(
                errors.is_empty() && (allowed || run.json()["exception"].is_string()),
                "seed {seed}: {errors}: {story:#?}"
            ),
            None => assert_eq!(
                errors.is_empty(),
                allowed,
                "seed {seed}: {errors}: {story:#?}"
            ),
        }
    }

    // Whatever happened, following the advice gets a fresh version everywhere.
    project.folder("99");
    for _ in 0..40 {
        let status = project.vend("status --format json").json();
        let Some(advice) = status["components"][0]["next"][0]["command"].as_str() else {
            break;
        };
        project.vend(&advice["vend ".len()..]).ok();
        assert!(
            model.follow(&project),
            "seed {seed}: {advice} after {story:#?}"
        );
    }
    assert_eq!(
        [0, 1, 2, 3].map(|stack| model.pin(stack)),
        [99; 4],
        "seed {seed}: {story:#?}"
    );
}

/// `VEND_SEEDS` asks for more walks.
#[test]
fn lockstep_holds_on_random_walks() {
    let usual = if is_full_sweep() { 6 } else { 2 };
    let seeds = std::env::var("VEND_SEEDS").map_or(usual, |count| count.parse().unwrap());
    for seed in 1..=seeds {
        walk(seed);
    }
}
