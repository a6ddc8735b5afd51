//! A project that breaks each rule, in memory.

use std::collections::BTreeSet;

use super::Rule;
use crate::history::Completeness;
use crate::model::{Digest, Severity};
use crate::policy::fixture::{MemoryProject, findings, words};

const S3: &str = "backend_type: s3, backend: {s3: {bucket: b, key: k}}";
const VERSIONS: &str = "terraform {\n  required_version = \"~> 1.9\"\n}\n";

/// A project, the project before its last change, and the rules that it breaks.
struct Case {
    now: MemoryProject,
    base: Option<MemoryProject>,
    expected: &'static str,
}

fn tree(now: MemoryProject, expected: &'static str) -> Case {
    Case {
        now,
        base: None,
        expected,
    }
}

fn change(base: MemoryProject, now: MemoryProject, expected: &'static str) -> Case {
    Case {
        now,
        base: Some(base),
        expected,
    }
}

impl MemoryProject {
    /// Adds a record that moves a stage's stack `a`, or with no stage rejects `to`. Its page is
    /// left unwritten.
    fn recording(self, stage: &str, kind: &str, [from, to]: [&str; 2], more: &str) -> Self {
        let mut line = serde_json::json!({"format": 1, "kind": kind, "component": "vpc", "from": from, "to": to, "time": "1970-01-01T00:00:00Z", "author": "a"});
        if !stage.is_empty() {
            line["stage"] = stage.into();
            line["instances"] = serde_json::json!([{"stack": format!("{stage}/a"), "type": "terraform", "instance": "vpc"}]);
        }
        if !more.is_empty() {
            line["exception"] = more.into();
        }
        self.with(
            &format!(".vend/history/vpc/{stage}{kind}.jsonl"),
            &line.to_string(),
        )
    }

    /// Locks version 1 with this text in its one file.
    fn locking(self, text: &str) -> Self {
        let files = format!("{{main.tf: '{}'}}", Digest::of(text));
        let entry =
            format!("{{component: vpc, version: '1', sources: [{{source: x}}], files: {files}}}");
        self.with(
            "vend.lock",
            &format!("format: 1\ntargets: {{components/terraform/vpc/1: {entry}}}"),
        )
    }
}

fn root(code: &str) -> MemoryProject {
    MemoryProject::empty().with("envs/dev/main.tf", &format!("{VERSIONS}{code}"))
}

fn call(name: &str, source: &str) -> String {
    format!("module \"{name}\" {{\n  source = \"{source}\"\n}}\n")
}

fn with_provider(constraint: &str, version: &str, hash: &str) -> MemoryProject {
    let required =
        format!("terraform {{\n  required_providers {{\n    aws = \"{constraint}\"\n  }}\n}}\n");
    let locked = format!(
        "provider \"hashicorp/aws\" {{\n  version = \"{version}\"\n  hashes = [\"{hash}\"]\n}}\n"
    );
    root(&required).with("envs/dev/.terraform.lock.hcl", &locked)
}

fn stack_cases() -> Vec<Case> {
    let pinned = MemoryProject::pinned;
    let one = || pinned("dev/a: 1");
    let anchored = |name: &str| {
        format!("{S3}, metadata: {{name: {name}, component: vpc/1, terraform_workspace: w}}")
    };
    vec![
        tree(one(), ""),
        tree(
            one().with("stacks/dev/b.yaml", "import: [nowhere]"),
            "unreadable",
        ),
        tree(
            one().with_vpc("dev/b", "metadata: {component: vpc/2}"),
            "missing-folder",
        ),
        tree(one().locking(""), ""),
        tree(one().locking("other"), "lock-drift"),
        change(one().locking("other"), one().locking(""), "version-changed"),
        tree(
            one().with_vpc("dev/a", &format!("{S3}, metadata: {{component: vpc/1}}")),
            "unstable-state",
        ),
        tree(
            one().with("components/terraform/vpc/1/terraform.tfstate", ""),
            "unstable-state",
        ),
        tree(
            one()
                .with_vpc("dev/a", &anchored("a"))
                .with_vpc("dev/b", &anchored("a")),
            "shared-state",
        ),
        change(
            one().with_vpc("dev/a", &anchored("a")),
            one().with_vpc("dev/a", &anchored("b")),
            "state-changed",
        ),
        tree(
            one().with_vpc("dev/b", "settings: {workspace_key_prefix: a}"),
            "ignored-setting",
        ),
        tree(pinned("dev/a: 1; prod/a: 2"), "stage-ahead"),
    ]
}

fn history_cases() -> Vec<Case> {
    let pinned = MemoryProject::pinned;
    let tried = || pinned("dev/a: 2; prod/a: 1");
    vec![
        tree(
            pinned("dev/a: 1").recording("", "reject", ["1", "1"], ""),
            "rejected-pin stale-page",
        ),
        tree(
            pinned("dev/a: 3; prod/a: 2").recording("prod", "promote", ["1", "2"], "hotfix"),
            "hotfix stale-page",
        ),
        change(tried(), pinned("dev/a: 2; prod/a: 2"), ""),
        change(
            pinned("dev/a: 3; prod/a: 1"),
            pinned("dev/a: 3; prod/a: 2"),
            "skipped-stage",
        ),
        change(
            pinned("dev/a: 1; prod/a: 1"),
            pinned("dev/a: 2; prod/a: 2"),
            "several-stages",
        ),
        change(tried(), tried().with_vpc("prod/a", ""), "left-lockstep"),
        change(
            tried().recording("dev", "promote", ["1", "2"], ""),
            tried(),
            "history-rewritten",
        ),
        change(
            tried().recording("dev", "promote", ["1", "2"], ""),
            pinned("dev/a: 1; prod/a: 1"),
            "",
        ),
    ]
}

fn terraform_cases() -> Vec<Case> {
    let shared = call("a", "../../modules/a");
    let sound = || with_provider("~> 5.0", "5.1.0", "h1:a");
    vec![
        tree(root(&call("a", "acme/a/aws")), "unpinned-module"),
        tree(root(&call("a", "github.com/a/b?ref=main")), "branch-pin"),
        tree(
            root(&call("a", "tfr:///acme/a/aws?version=~>1.0")),
            "module-range",
        ),
        tree(
            root(&call("a", "github.com/a/b?ref=${var.v}")),
            "computed-pin",
        ),
        tree(
            root(&(call("a", "github.com/a/b?ref=v1") + &call("b", "github.com/a/b?ref=v2"))),
            "mixed-versions",
        ),
        tree(
            root(&shared).with("envs/prod/main.tf", &format!("{VERSIONS}{shared}")),
            "shared-module",
        ),
        tree(
            MemoryProject::empty().with("envs/dev/main.tf", ""),
            "no-required-version",
        ),
        tree(
            root("provider \"aws\" {}\n"),
            "provider-lock-missing unconstrained-provider",
        ),
        tree(sound(), ""),
        tree(
            with_provider(">= 5.0", "5.1.0", "h1:a"),
            "unbounded-provider",
        ),
        tree(
            with_provider("~> 5.0", "6.0.0", "h1:a"),
            "provider-lock-stale",
        ),
        tree(
            with_provider("~> 5.0", "5.1.0", "zh:a"),
            "provider-lock-platforms",
        ),
        tree(
            sound().with(".gitignore", "envs/dev/.terraform.lock.hcl"),
            "provider-lock-ignored",
        ),
        change(with_provider("~> 5.0", "5.0.0", "h1:a"), sound(), ""),
        change(
            with_provider("~> 5.0", "5.0.0", "h1:a"),
            sound().with("envs/dev/more.tf", "locals {}\n"),
            "mixed-provider-upgrade",
        ),
    ]
}

#[test]
fn each_project_breaks_just_the_rules_that_it_should() {
    for (index, case) in [stack_cases(), history_cases(), terraform_cases()]
        .into_iter()
        .flatten()
        .enumerate()
    {
        let found = findings(&case.now, case.base.as_ref(), "{}", Completeness::Whole);
        let names: BTreeSet<&str> = found.iter().map(|finding| finding.rule.name()).collect();
        assert_eq!(words(names), case.expected, "case {index}: {found:#?}");
    }
}

#[test]
#[rustfmt::skip]
fn divergence_is_measured_against_the_settings_and_needs_the_whole_history() {
    let checkout = MemoryProject::pinned("dev/a: 2; prod/a: 1");
    for (settings, completeness, expected) in [
        ("{}", Completeness::Partial, None),
        ("max_versions_behind: 1", Completeness::Whole, None),
        ("max_versions_behind: 1", Completeness::Partial, Some(Rule::ShallowClone)),
        ("max_versions_behind: 0", Completeness::Partial, Some(Rule::Divergence)),
    ] {
        let found = findings(&checkout, None, settings, completeness);
        assert_eq!(
            found.first().map(|finding| finding.rule),
            expected,
            "{settings}"
        );
    }
}

#[test]
#[rustfmt::skip]
fn the_settings_decide_how_severe_a_finding_is() {
    let checkout = MemoryProject::pinned("dev/a: 1; prod/a: 2");
    for (settings, expected) in [
        ("{}", Some(Severity::Warning)),
        ("rules: {stage-ahead: error}", Some(Severity::Error)),
        ("rules: {stage-ahead: off}", None),
        ("exceptions: [{rule: stage-ahead, stack: 'prod/*', reason: r}]", Some(Severity::Note)),
        ("exceptions: [{rule: stage-ahead, stack: 'dev/*', reason: r}]", Some(Severity::Warning)),
        ("exceptions: [{rule: hotfix, reason: r}]", Some(Severity::Warning)),
    ] {
        let found = findings(&checkout, None, settings, Completeness::Whole);
        assert_eq!(
            found.first().map(|finding| finding.diagnostic.severity),
            expected,
            "{settings}"
        );
    }
}
