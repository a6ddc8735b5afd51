//! A release's entry in its changelog.

use crate::interface::change::Bump;
use crate::model::{Diagnostic, Files, RelPath, Result, Version};

const FILE: &str = "CHANGELOG.md";

/// What a changelog says of one release.
pub struct Changelog {
    path: RelPath,
    /// The version without a prefix or `v`.
    number: String,
    /// The lines under the release's heading.
    lines: Vec<String>,
}

impl Changelog {
    /// Reads the module's own changelog, or else the repository's.
    pub fn read(files: &dyn Files, dir: &RelPath, version: &Version, tag: &str) -> Self {
        let own = dir.join(FILE);
        let shared = RelPath::new(FILE);
        let path = if !files.is_file(&own) && files.is_file(&shared) {
            shared
        } else {
            own
        };
        let number = version
            .as_str()
            .rsplit('/')
            .next()
            .unwrap_or_default()
            .trim_start_matches('v');
        let is_heading = |line: &str| {
            let mut words = line.split([' ', '[', ']', '(', ')', ':', '#']);
            level(line) > 0
                && words.any(|word| word.trim_start_matches('v') == number || word == tag)
        };
        let mut lines = Vec::new();
        if let Ok(Some(text)) = files.text(&path) {
            let mut rest = text.lines().skip_while(|line| !is_heading(line));
            if let Some(heading) = rest.next() {
                lines.extend(
                    rest.take_while(|line| level(line) == 0 || level(line) > level(heading))
                        .map(str::to_owned),
                );
            }
        }
        Self {
            path,
            number: number.to_owned(),
            lines,
        }
    }

    pub fn entry(&self) -> Option<String> {
        Some(self.lines.join("\n").trim().to_owned()).filter(|entry| !entry.is_empty())
    }

    /// The commits that the changelog's entry does not mention. Each commit is given as its id and
    /// subject. None if the entry mentions no commit at all, since it is then written in its own
    /// words.
    pub fn leaves_out(&self, commits: &[&str]) -> Option<Vec<String>> {
        let entry = self.entry()?.to_lowercase();
        let (named, others): (Vec<&str>, Vec<&str>) =
            commits.iter().partition(|commit| refers_to(&entry, commit));
        (!named.is_empty()).then(|| others.into_iter().map(str::to_owned).collect())
    }

    pub fn warning(&self, left_out: &[String]) -> Option<Diagnostic> {
        (!left_out.is_empty()).then(|| {
            Diagnostic::warning(format!(
                "the entry for {} does not mention these commits",
                self.number
            ))
            .at(&self.path)
            .details(left_out)
            .hint("add the commits that callers should know about")
        })
    }

    /// There must be an entry, and for a breaking release it must say how to migrate.
    pub fn require_complete(&self, bump: Bump) -> Result<()> {
        let number = &self.number;
        if self.entry().is_none() {
            return Diagnostic::error(format!("the changelog has no entry for {number}"))
                .at(&self.path)
                .hint(format!(
                    "add a `## {number}` section that covers the commits listed here"
                ))
                .fail();
        }
        let mut headings = self
            .lines
            .iter()
            .filter(|line| line.starts_with('#') || line.starts_with("**"));
        if bump == Bump::Major && !headings.any(|line| line.to_lowercase().contains("migrat")) {
            return Diagnostic::error(format!(
                "{number} breaks its callers, and its entry has no Migration section"
            ))
            .at(&self.path)
            .hint("add `### Migration`, with the steps to take")
            .fail();
        }
        Ok(())
    }
}

/// The level of a Markdown heading, and zero for any other line.
fn level(line: &str) -> usize {
    line.chars().take_while(|c| *c == '#').count()
}

/// Whether a changelog entry mentions a commit by its id, its pull request or its subject. `entry`
/// must be in lower case.
fn refers_to(entry: &str, commit: &str) -> bool {
    let commit = commit.to_lowercase();
    let (id, subject) = commit.split_once(' ').unwrap_or((&commit, ""));
    let (subject, request) = subject
        .rsplit_once(" (#")
        .map_or((subject, None), |(subject, rest)| {
            (subject, rest.strip_suffix(')'))
        });
    // A prefix such as `fix(vpc): ` is left out of changelogs.
    let subject = subject
        .split_once(": ")
        .map_or(subject, |(_, rest)| rest)
        .trim_end_matches('.');
    let mut numbers = entry
        .split(['#', '!'])
        .skip(1)
        .chain(entry.split("/pull/").skip(1));
    let is_request = |text: &str| text.split(|c: char| !c.is_ascii_digit()).next() == request;
    entry.contains(id)
        || (subject.contains(' ') && entry.contains(subject))
        || numbers.any(is_request)
}
