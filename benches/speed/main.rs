//! `cargo bench [-- NAME]`: ratios against a baseline from the same run. `docs/speed.md` has the
//! method.

#[path = "../../tests/support/mod.rs"]
mod support;

mod all;
mod axes;
mod commits;
mod growth;
mod history;
mod jobs;
mod nested;
mod pull;
mod receipts;
mod stacks;

use std::process::Stdio;
use std::time::{Duration, Instant};

use support::Dir;

fn main() {
    let wanted: Vec<String> = std::env::args()
        .skip(1)
        .filter(|argument| !argument.starts_with('-'))
        .collect();
    let benchmarks: &[(&str, fn())] = &[
        ("monorepo", pull::monorepo),
        ("repositories", pull::repositories),
        ("sources", pull::sources),
        ("large", pull::large_source),
        ("nested", nested::trees),
        ("copies", nested::default_against_remote),
        ("stacks", stacks::atmos),
        ("roots", stacks::roots),
        ("all", all::against_one),
        ("commits", history::commits),
        ("added", history::added_stacks),
        ("catalog", history::catalog_edits),
        ("real", history::real_repositories),
        ("receipts", receipts::status_with_receipts),
        ("receipt", receipts::one_more),
        ("jobs", jobs::generated),
        ("real-jobs", jobs::real),
        ("peers", jobs::peers),
        ("growth", growth::every_command),
        ("axes", axes::every_axis),
    ];
    for (name, run) in benchmarks
        .iter()
        .filter(|(name, _)| wanted.is_empty() || wanted.iter().any(|wanted| wanted == name))
    {
        println!("\n{name}");
        run();
    }
}

/// The median time of `work`, with `prepare` run untimed before each.
fn median(runs: usize, mut prepare: impl FnMut(), mut work: impl FnMut()) -> Duration {
    let timed = |_| {
        prepare();
        let start = Instant::now();
        work();
        start.elapsed()
    };
    let mut times: Vec<Duration> = (0..runs).map(timed).collect();
    times.sort();
    times[runs / 2]
}

fn compare(what: &str, time: Duration, other: &str, other_time: Duration) {
    let ratio = time.as_secs_f64() / other_time.as_secs_f64();
    let verdict = if ratio < 1.0 {
        format!("{:.1}x faster than", 1.0 / ratio)
    } else {
        format!("{ratio:.1}x the time of")
    };
    println!("  {what}: {time:.1?}, {verdict} {other} ({other_time:.1?})");
}

/// What one run of a command took.
#[derive(Clone, Copy)]
struct Cost {
    time: Duration,
    megabytes: u64,
}

/// Runs a command that must succeed. Linux reports the most memory that it held while it runs.
fn cost(project: &Dir, line: &str) -> Cost {
    let start = Instant::now();
    let mut child = project
        .command(env!("CARGO_BIN_EXE_vend"))
        .args(line.split(' '))
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    let mut kilobytes = 0;
    while child.try_wait().unwrap().is_none() {
        let status = std::fs::read_to_string(format!("/proc/{}/status", child.id()));
        let status = status.unwrap_or_default();
        if let Some(peak) = status.lines().find_map(|line| line.strip_prefix("VmHWM:")) {
            kilobytes = peak.trim_end_matches("kB").trim().parse().unwrap();
        }
        std::thread::sleep(Duration::from_millis(1));
    }
    let time = start.elapsed();
    assert!(child.wait().unwrap().success(), "`vend {line}` failed");
    Cost {
        time,
        megabytes: kilobytes / 1024,
    }
}

/// Times the program that an environment variable names. None if the variable is not set.
fn peer(variable: &str, project: &Dir, line: &str) -> Option<Duration> {
    let program = std::env::var_os(variable)?;
    Some(median(1, || {}, || _ = project.run(&program, line).ok()))
}

fn atmos(project: &Dir, line: &str) -> Option<Duration> {
    let project = project
        .with("ATMOS_TELEMETRY_ENABLED", false)
        .with("ATMOS_VERSION_CHECK_ENABLED", false);
    peer("VEND_BENCH_ATMOS", &project, line)
}
