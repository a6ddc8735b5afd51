//! Walks a version through the stages in a temporary copy of `stacks-example`: `cargo run --example
//! tour`.

use std::error::Error;
use std::path::Path;
use std::process::{Command, ExitCode};
use std::{env, fs, io};

/// What to say, the arguments to run, and the exit code to expect.
const STEPS: &[(&str, &[&str], i32)] = &[
    (
        "Vendor what the manifest declares and the stacks pin.",
        &["pull"],
        0,
    ),
    (
        "Add two newer versions of the VPC beside it.",
        &["pull", "vpc@1.1.0", "vpc@1.2.0"],
        0,
    ),
    (
        "Dev takes them one after the other.",
        &[
            "promote",
            "vpc@1.1.0",
            "--to",
            "dev",
            "--reason",
            "Add IPv6",
        ],
        0,
    ),
    (
        "",
        &[
            "promote",
            "vpc",
            "--to",
            "dev",
            "--reason",
            "Turn on flow logs",
        ],
        0,
    ),
    ("See who owes what.", &["status"], 0),
    (
        "Production cannot skip staging.",
        &["promote", "vpc@1.1.0", "--to", "prod"],
        1,
    ),
    (
        "Nor can staging skip a version.",
        &["promote", "vpc@1.2.0", "--to", "staging"],
        1,
    ),
    (
        "In order, it works.",
        &["promote", "vpc", "--to", "staging"],
        0,
    ),
    ("", &["promote", "vpc", "--to", "prod"], 0),
    (
        "The database is pinned in a shared catalog, so dev would get a pin of its own.",
        &["promote", "database", "--to", "dev", "--dry-run"],
        0,
    ),
    (
        "Production goes back.",
        &[
            "rollback",
            "vpc",
            "--stage",
            "prod",
            "--reason",
            "IPv6 routes flap",
        ],
        0,
    ),
    (
        "No scheduled job will undo that.",
        &["promote", "vpc", "--to", "prod"],
        1,
    ),
    ("Read what happened.", &["history", "vpc"], 0),
];

fn main() -> Result<ExitCode, Box<dyn Error>> {
    // An example cannot depend on the binary being built, so each step runs this program again as
    // `vend`.
    if env::args_os().nth(1).is_some_and(|first| first == "vend") {
        return Ok(vend::run(env::args_os().skip(1)));
    }
    let scratch = tempfile::tempdir()?;
    let project = scratch.path().join("stacks-example");
    copy(
        &Path::new(env!("CARGO_MANIFEST_DIR")).join("stacks-example"),
        &project,
    )?;

    for (story, arguments, expected) in STEPS {
        let shown: Vec<String> = arguments
            .iter()
            .map(|word| {
                if word.contains(' ') {
                    format!("\"{word}\"")
                } else {
                    (*word).to_owned()
                }
            })
            .collect();
        if !story.is_empty() {
            println!("\n# {story}");
        }
        println!("$ vend {}", shown.join(" "));
        let mut step = Command::new(env::current_exe()?);
        let status = step
            .arg("vend")
            .args(*arguments)
            .current_dir(&project)
            .env("VEND_CACHE_DIR", scratch.path().join("cache"))
            .status()?;
        if status.code() != Some(*expected) {
            return Err(format!("expected exit code {expected}, got {status}").into());
        }
    }
    let page = "docs/version-history/vpc.md";
    println!(
        "\n# The same, for people who browse the repository.\n$ cat {page}\n{}",
        fs::read_to_string(project.join(page))?
    );
    Ok(ExitCode::SUCCESS)
}

fn copy(from: &Path, to: &Path) -> io::Result<()> {
    fs::create_dir_all(to)?;
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        let destination = to.join(entry.file_name());
        if entry.file_type()?.is_dir() {
            copy(&entry.path(), &destination)?;
        } else {
            fs::copy(entry.path(), destination).map(drop)?;
        }
    }
    Ok(())
}
