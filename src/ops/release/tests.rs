//! A module's own tests.

use super::Request;
use crate::gate::Scratch;
use crate::gate::terraform::Run;
use crate::interface::change::DifferenceKind;
use crate::model::text::list;
use crate::model::{Diagnostic, Location, Result};
use crate::ops::diff::Comparison;
use crate::ops::{Project, plan};
use crate::syntax::hcl;

pub fn pass(
    project: &Project<'_>,
    request: &Request,
    interface: Option<&Comparison>,
) -> Result<()> {
    let (files, dir) = (project.files(), &request.dir);
    let mut paths = files.walk(dir, &|below| *below == dir.join("tests"))?;
    paths.retain(|path| path.name().contains(".tftest.") || path.name().contains(".tofutest."));
    let (mut set, may_apply) = (
        Vec::new(),
        request.allow_apply || project.settings.release.allow_apply,
    );
    for path in paths {
        // A test in JSON is not looked into, so it counts as one that applies.
        let file = if path.name().ends_with(".hcl") {
            Some(hcl::parse(&path, &files.text(&path)?.unwrap_or_default())?)
        } else {
            None
        };
        let applies = |run: &&hcl::Block| {
            run.attribute("command")
                .is_none_or(|command| command.source.trim().trim_matches('"') != "plan")
        };
        if let Some(line) = file
            .as_ref()
            .map_or(Some(1), |file| {
                file.blocks("run").find(applies).map(|run| run.line)
            })
            .filter(|_| !may_apply)
        {
            let hint = "give it `command = plan`, or pass `--allow-apply`, or set \
                        `release.allow_apply` in vend.yaml";
            return Diagnostic::error(
                "a test applies, which creates real resources, so no test was run",
            )
            .at(Location::line(&path, line))
            .hint(hint)
            .fail();
        }
        let scopes = file
            .iter()
            .flat_map(|file| file.blocks("run").chain([file]));
        set.extend(
            scopes
                .flat_map(|scope| scope.blocks("variables"))
                .flat_map(|block| &block.attributes)
                .map(|(name, _)| name.clone()),
        );
    }
    let is_input = |kind| {
        matches!(
            kind,
            DifferenceKind::InputRequired
                | DifferenceKind::InputOptional
                | DifferenceKind::DefaultChanged
                | DifferenceKind::TypeTightened
                | DifferenceKind::TypeLoosened
                | DifferenceKind::ValidationAdded
        )
    };
    let untested: Vec<&String> = interface
        .iter()
        .flat_map(|interface| &interface.changes)
        .filter(|change| is_input(change.kind) && !set.contains(&change.name))
        .map(|change| &change.name)
        .collect();
    if !untested.is_empty() {
        project.observer.notice(
            Diagnostic::warning(format!(
                "no test sets these changed inputs: {}",
                list(untested)
            ))
            .hint("set each in a `run` block"),
        );
    }
    let (runner, scratch) = (
        plan::runner(project, plan::DEFAULT_TIMEOUT),
        Scratch::of(files)?,
    );
    match project.observer.during("Running the module's tests", || {
        Run::new(&runner, &scratch, dir)?.test(project.observer)
    })? {
        0 => Diagnostic::error("no test ran")
            .at(dir)
            .hint("add a `.tftest.hcl` file with a `run` block")
            .fail(),
        _ => Ok(()),
    }
}
