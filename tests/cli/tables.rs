//! Tables in a narrow terminal, and with many rows.

use std::collections::BTreeSet;

use crate::fixtures::{A, B, C};
use crate::support::Dir;

const STAGES: [&str; 7] = [
    "dev",
    "integration",
    "acceptance",
    "staging",
    "pre-prod",
    "prod",
    "recovery",
];

fn seven_stages() -> Dir {
    let project = Dir::staged(&[]);
    project.write("vend.yaml", format!("stages: [{}]", STAGES.join(", ")));
    for stage in STAGES {
        project.pin(&format!("{stage}/europe-west-1"), A);
    }
    project.commit("Start");
    let reason = "Turn on flow logs for the private subnets, as the well-known audit asks";
    project
        .vend(&format!("promote vpc@{B} --to dev --reason \"{reason}\""))
        .ok();
    project.commit("Go on").take(&["dev"], &[C]).commit("Go on");
    project
}

#[test]
fn every_word_stays_whole_and_every_row_fits() {
    let project = seven_stages();
    let words = |text: &str| -> BTreeSet<String> {
        let all = text.split_whitespace().filter(|word| *word != "COMPONENT");
        all.map(str::to_owned).collect()
    };
    for line in [
        "status",
        "status --stacks",
        "history",
        "history --at 2100-01-01",
    ] {
        let wide = project.vend(line).ok().stdout;
        assert!(wide.lines().any(|row| row.len() > 80), "{wide}");
        for width in [56, 64, 80, 100, 120] {
            let narrow = project.with("COLUMNS", width).vend(line).ok().stdout;
            assert!(
                narrow.lines().all(|row| row.len() <= width),
                "{width}:\n{narrow}"
            );
            assert_eq!(words(&narrow), words(&wide), "{narrow}");
        }
        let tiny = project.with("COLUMNS", 1).vend(line).ok().stdout;
        assert_eq!(words(&tiny), words(&wide));
    }
}

#[test]
fn a_matrix_turns_and_a_command_stays_on_one_line() {
    seven_stages()
        .with("COLUMNS", 40)
        .vend("status")
        .says("vpc\n  dev          2.0.0\n  integration  1.9.0 (owes 2)\n")
        .says("\n  vend promote vpc --to integration\n      # takes 1.10.0\n");
}

#[test]
fn of_many_components_those_that_need_attention_come_first() {
    let project = Dir::project();
    let mut stack = "components:\n  terraform:\n".to_owned();
    for number in 100..300 {
        project.write(&format!("components/terraform/c{number}/1.0.0/main.tf"), "");
        stack += &format!("    c{number}: {{metadata: {{component: c{number}/1.0.0}}}}\n");
    }
    project
        .write("stacks/dev/a.yaml", &stack)
        .write("stacks/prod/a.yaml", &stack);
    project.vend("status").ok().omits("attention");
    project.write("components/terraform/c200/1.1.0/main.tf", "");
    project.vend("reject c250@1.0.0 --reason Bad").ok();
    let text = project.vend("status").ok().says("The other 198").stdout;
    let starts = text
        .lines()
        .take(4)
        .filter_map(|line| line.split("  ").next());
    assert_eq!(
        starts.collect::<Vec<_>>(),
        ["Needing attention: 2 of 200", "COMPONENT", "c250", "c200"]
    );
}
