//! A module's own tests.

use super::Request;
use crate::gate::Scratch;
use crate::gate::terraform::WorkingDir;
use crate::interface::Comparison;
use crate::interface::change::DifferenceKind;
use crate::model::text::list;
use crate::model::{Diagnostic, Location, RelPath, Result};
use crate::project::Project;
use crate::promotion::plan;
use crate::syntax::hcl::{self, Block};

/// Runs the module's tests in a temporary copy. If any test creates real resources, none is run
/// unless the user allows that.
pub fn pass(
    project: &Project<'_>,
    request: &Request,
    interface: Option<&Comparison>,
) -> Result<()> {
    let files = project.files();
    let dir = &request.dir;
    let may_apply = request.allow_apply || project.settings.release.allow_apply;
    let mut paths = files.walk(dir, &|below| *below == dir.join("tests"))?;
    paths.retain(|path| path.name().contains(".tftest.") || path.name().contains(".tofutest."));
    let mut inputs_set = Vec::new();
    for path in paths {
        // A test in JSON is not looked into, so it counts as one that applies.
        let mut applies_at = Some(1);
        if path.name().ends_with(".hcl") {
            let file = hcl::parse(&path, &files.text(&path)?.unwrap_or_default())?;
            applies_at = file
                .blocks("run")
                .find(|run| applies(run))
                .map(|run| run.line);
            inputs_set.extend(variables(&file));
        }
        if let Some(line) = applies_at
            && !may_apply
        {
            return refuse_to_apply(&path, line);
        }
    }
    project
        .observer
        .notice_all(interface.and_then(|interface| untested(interface, &inputs_set)));

    let terraform = plan::terraform(project, plan::DEFAULT_TIMEOUT);
    let scratch = Scratch::of(files)?;
    let passed = project.observer.during("Running the module's tests", || {
        WorkingDir::new(&terraform, &scratch, dir)?.test(project.observer)
    })?;
    if passed == 0 {
        return Diagnostic::error("no test ran")
            .at(dir)
            .hint("add a `.tftest.hcl` file with a `run` block")
            .fail();
    }
    Ok(())
}

fn applies(run: &Block) -> bool {
    run.attribute("command")
        .is_none_or(|command| command.source().trim().trim_matches('"') != "plan")
}

/// The names of the variables that a test file sets.
fn variables(file: &Block) -> Vec<String> {
    let blocks = file
        .blocks("run")
        .chain([file])
        .flat_map(|scope| scope.blocks("variables"));
    blocks
        .flat_map(|block| &block.attributes)
        .map(|(name, _)| name.clone())
        .collect()
}

fn refuse_to_apply(file: &RelPath, line: u32) -> Result<()> {
    Diagnostic::error("a test applies, which creates real resources, so no test was run")
        .at(Location::line(file, line))
        .hint(
            "give it `command = plan`, or pass `--allow-apply`, or set `release.allow_apply` in \
             vend.yaml",
        )
        .fail()
}

fn untested(interface: &Comparison, inputs_set: &[String]) -> Option<Diagnostic> {
    use DifferenceKind::{
        DefaultChanged, InputOptional, InputRequired, TypeLoosened, TypeTightened, ValidationAdded,
    };
    let of_inputs = interface.changes.iter().filter(|change| {
        matches!(
            change.kind,
            InputRequired
                | InputOptional
                | DefaultChanged
                | TypeTightened
                | TypeLoosened
                | ValidationAdded
        )
    });
    let names: Vec<&String> = of_inputs
        .map(|change| &change.name)
        .filter(|name| !inputs_set.contains(name))
        .collect();
    if names.is_empty() {
        return None;
    }
    Some(
        Diagnostic::warning(format!(
            "no test sets these changed inputs: {}",
            list(names)
        ))
        .hint("set each in a `run` block"),
    )
}
