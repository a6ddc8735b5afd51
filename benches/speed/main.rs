//! `cargo bench [-- NAME]`: ratios against a baseline from the same run. `docs/speed.md` has the
//! method.

#[path = "../../tests/support/mod.rs"]
mod support;

mod history;
mod nested;
mod pull;
mod receipts;
mod stacks;

use std::time::{Duration, Instant};

use support::Dir;

fn main() {
    let wanted: Vec<String> = std::env::args()
        .skip(1)
        .filter(|argument| !argument.starts_with('-'))
        .collect();
    let benchmarks: [(&str, fn()); 8] = [
        ("monorepo", pull::monorepo),
        ("repositories", pull::repositories),
        ("sources", pull::sources),
        ("nested", nested::trees),
        ("stacks", stacks::atmos),
        ("roots", stacks::roots),
        ("commits", history::commits),
        ("receipts", receipts::status_with_receipts),
    ];
    for (name, run) in benchmarks
        .into_iter()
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

/// The most memory that a command held, which Linux reports while it runs.
fn peak_megabytes(project: &Dir, arguments: &[&str]) -> u64 {
    let mut child = project
        .command(env!("CARGO_BIN_EXE_vend"))
        .args(arguments)
        .stdout(std::process::Stdio::null())
        .spawn()
        .unwrap();
    let mut kilobytes = 0;
    while child.try_wait().unwrap().is_none() {
        let status =
            std::fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap_or_default();
        kilobytes = status
            .lines()
            .find_map(|line| {
                line.strip_prefix("VmHWM:")?
                    .trim_end_matches("kB")
                    .trim()
                    .parse()
                    .ok()
            })
            .unwrap_or(kilobytes);
        std::thread::sleep(Duration::from_millis(1));
    }
    kilobytes / 1024
}

/// Runs the Atmos binary that `VEND_BENCH_ATMOS` names, if it names one.
fn atmos(project: &Dir, line: &str) -> Option<Duration> {
    let program = std::env::var_os("VEND_BENCH_ATMOS")?;
    let project = project
        .with("ATMOS_TELEMETRY_ENABLED", false)
        .with("ATMOS_VERSION_CHECK_ENABLED", false);
    Some(median(1, || {}, || _ = project.run(&program, line).ok()))
}
