//! What the report's charts and the Markdown pages show of a component's way through the stages.

use regex::Regex;

use crate::fixtures::{A, B, C};
use crate::support::Dir;

const PAGE: &str = "docs/version-history/vpc.md";

fn commit_on(project: &Dir, day: &str) {
    let time = format!("{day}T12:00:00Z");
    project
        .with("GIT_AUTHOR_DATE", &time)
        .with("GIT_COMMITTER_DATE", &time)
        .commit("Go on");
}

fn started() -> Dir {
    let project = Dir::staged(&[("dev/a", A), ("staging/a", A), ("prod/a", A), ("prod/b", A)]);
    commit_on(&project, "2024-01-15");
    project
}

/// The page from its first heading on, with the day of this run as `TODAY`.
fn page(project: &Dir) -> String {
    let text = project.read(PAGE);
    let today = Regex::new(r"20(2[5-9]|[3-9]\d)-\d\d-\d\d").unwrap();
    today
        .replace_all(&text[text.find("## ").unwrap()..], "TODAY")
        .replace("\n\n", "\n")
}

#[test]
fn the_page_shows_where_each_stage_starts_and_what_a_version_changed() {
    let project = started();
    let folder = "components/terraform/vpc";
    project.write(
        &format!("{folder}/{B}/CHANGELOG.md"),
        format!("## {B}\n\n### Added\n\n- IPv6 | <b>\n- More\n"),
    );
    project.write(
        &format!("{folder}/{C}/main.tf"),
        "output \"id\" {\n  value = 1\n}\n",
    );
    project
        .take(&["dev"], &[B])
        .commit("Promote")
        .take(&["dev"], &[C]);
    let expected = "\
## Production
- 1.9.0 - 2024-01-15 - Starting version
## Staging
- 1.9.0 - 2024-01-15 - Starting version
## Development
- 2.0.0 - TODAY - Promoted from 1.10.0. Changed: output id is new
- 1.10.0 - TODAY - Promoted from 1.9.0. Changed: IPv6 \\| &lt;b&gt;
- 1.9.0 - 2024-01-15 - Starting version
";
    assert_eq!(page(&project), expected);
    assert_eq!(
        project
            .read(".vend/history/vpc/dev.jsonl")
            .matches("starts")
            .count(),
        1
    );
    project.vend("check").ok();

    // The recovered first pins take the place of the starts.
    project.commit("Promote").vend("history --sync").ok();
    assert_eq!(
        page(&project),
        expected.replace("Starting version", "Go on (added)")
    );
}

#[test]
fn a_page_as_the_first_release_writes_it_is_not_stale() {
    let project = started();
    project.take(&["dev"], &[B]);
    let start = "\n- 1.9.0 - 2024-01-15 - Starting version";
    project.replace(PAGE, start, "").vend("check").ok();
    project.take(&["staging"], &[B]);
    assert_eq!(project.read(PAGE).matches(start).count(), 3);
    project
        .replace(PAGE, "1.9.0 - 2024", "1.8.0 - 2024")
        .refuses("check", "stale-page");
}

#[test]
fn a_shallow_clone_does_not_date_a_start_by_its_oldest_commit() {
    let project = started();
    commit_on(&project, "2024-06-01");
    let clone = project.beside("clone");
    clone.git(&format!(
        "clone -q --depth 1 file://{} .",
        project.path.display()
    ));
    clone.take(&["dev"], &[B]);
    assert!(page(&clone).starts_with("## Production\n- 1.9.0 - TODAY - Starting version\n"));
}

/// Each lane as its stage, and its rows of bars.
fn lanes(project: &Dir) -> Vec<String> {
    let html = project.vend("report --output -").ok().stdout;
    let bar = Regex::new(r#"left:([\d.]+)%;width:([\d.]+)%[^>]*><span>([^<]+)</span>"#).unwrap();
    let lane = Regex::new(r#"(?s)<b>(\w+)</b><div class="lane">(.*?)</div></div>"#).unwrap();
    let row = |row: &str| {
        let mut end = 0.0;
        let mut labels = Vec::new();
        for found in bar.captures_iter(row) {
            let [left, width] = [1, 2].map(|group| found[group].parse::<f64>().unwrap());
            assert!(
                left > end - 0.2 && width > 1.0 && left + width < 100.2,
                "{row}"
            );
            end = left + width;
            labels.push(found[3].to_owned());
        }
        labels.join(", ")
    };
    lane.captures_iter(&html)
        .map(|found| {
            let rows: Vec<String> = found[2].split("</div>").map(row).collect();
            format!("{}: {}", &found[1], rows.join(" | "))
        })
        .collect()
}

#[test]
fn the_chart_tells_applies_rollbacks_and_hotfixes_apart_in_words() {
    let project = started();
    for (day, line) in [
        ("2024-02-01", "promote vpc@1.10.0 --to dev"),
        ("2024-02-01", "applied --stage dev"),
        ("2024-02-02", "promote vpc --to staging"),
        ("2024-02-03", "promote vpc --to prod --stack prod/a"),
        ("2024-02-03", "applied --stack prod/a --failed"),
        ("2024-02-04", "rollback vpc --stage prod"),
        (
            "2024-02-05",
            "promote vpc@2.0.0 --to prod --hotfix --reason Fix",
        ),
    ] {
        project.vend(line).ok();
        commit_on(&project, day);
    }
    assert_eq!(
        lanes(&project),
        [
            "dev: 1.9.0, 1.10.0 ✓",
            "staging: 1.9.0, 1.10.0",
            "prod: 1.9.0, ! 2.0.0 | 1.10.0 ✗, ← 1.9.0"
        ]
    );
}

#[test]
fn a_long_history_is_drawn_from_its_last_changes_on() {
    let project = started();
    for minor in 11..50 {
        let version = format!("1.{minor}.0");
        commit_on(
            project.folder(&version).pin("dev/a", &version),
            "2024-03-01",
        );
    }
    let lanes = lanes(&project);
    assert!(
        lanes[0].starts_with("dev: 1.30.0, ") && lanes[0].ends_with("1.49.0"),
        "{lanes:?}"
    );
    assert_eq!(lanes[2], "prod: 1.9.0");
    project
        .vend("report --output -")
        .says("20 more from before")
        .says("1.11.0");
}

#[test]
fn branches_that_move_different_stages_merge_also_where_no_start_is_recorded() {
    let starts = Regex::new(r#","starts":\[.*?\]"#).unwrap();
    for has_starts in [true, false] {
        let project = started();
        project.take(&["dev"], &[B]);
        if !has_starts {
            let record = ".vend/history/vpc/dev.jsonl";
            project.write(record, &*starts.replace(&project.read(record), ""));
            let line = "- 1.9.0 - 2024-01-15 - Starting version\n";
            project
                .replace(PAGE, &format!("\n\n{line}"), "\n")
                .replace(PAGE, line, "");
        }
        project.commit("Dev").git("checkout -q -b staging");
        project
            .take(&["staging"], &[B])
            .commit("Staging")
            .git("checkout -q main");
        project
            .take(&["dev"], &[C])
            .commit("Dev again")
            .git("merge -q --no-edit staging");
        project.vend("check").ok();
    }
}
