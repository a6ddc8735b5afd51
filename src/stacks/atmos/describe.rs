//! What the installed Atmos says of an instance.

use serde_json::Value as Json;

use super::backend::workdir;
use crate::interface::BackendConfig;
use crate::model::address::query_value;
use crate::model::state::{Certainty, State};
use crate::model::{Diagnostic, RelPath, Result};
use crate::stacks::confirm::{DescribedCode, ToolDescription};
use crate::stacks::plan::{Programs, Question};
use crate::stacks::{Backend, Inputs, Instance};
use crate::syntax::hcl::data;
use crate::syntax::hcl::value::Value;

/// These read other instances' states, which takes credentials and decides no address.
const SKIPPED: [&str; 2] = ["--skip=terraform.output", "--skip=terraform.state"];

/// Runs Atmos with the project's configuration, and gives what it prints.
pub fn ask(inputs: Inputs<'_>, programs: &dyn Programs, arguments: &[&str]) -> Result<Vec<u8>> {
    let mut variables = vec![("ATMOS_DESCRIBE_COMPONENT_FILTER", "full".to_owned())];
    if let Some(file) = &inputs.atmos.file {
        variables.push(("ATMOS_CLI_CONFIG_PATH", programs.absolute(&file.parent())));
    }
    programs.run(&Question {
        program: "atmos",
        dir: &RelPath::root(),
        arguments,
        variables,
    })
}

/// All that a run of the instance is given.
pub fn component(
    inputs: Inputs<'_>,
    instance: &Instance,
    programs: &dyn Programs,
    more: &[&str],
) -> Result<Json> {
    let id = &instance.id;
    // Without a query, Atmos leaves parts out.
    let arguments = [
        "describe",
        "component",
        &id.name,
        "--stack",
        &id.stack,
        "--query",
        ".",
        "--format",
        "json",
    ];
    let printed = ask(inputs, programs, &[&arguments, more].concat())?;
    match serde_json::from_slice::<Json>(&printed) {
        Ok(described) if described.is_object() => Ok(described),
        _ => Diagnostic::error("`atmos describe component` printed no description")
            .hint("run it yourself to see why")
            .fail(),
    }
}

pub fn instance(
    inputs: Inputs<'_>,
    instance: &Instance,
    programs: &dyn Programs,
) -> Result<ToolDescription> {
    let described = component(inputs, instance, programs, &SKIPPED)?;
    let id = &instance.id;
    let folder = [&described["metadata"]["component"], &described["component"]]
        .into_iter()
        .find_map(|name| name.as_str().filter(|name| !name.is_empty()));
    let dir = inputs
        .atmos
        .component_base(id.kind.as_str())
        .join(folder.unwrap_or(&id.name));
    let runs_in = if described["provision"]["workdir"]["enabled"] == true {
        workdir(inputs.atmos, id.kind.as_str(), &id.stack, &id.name)
    } else {
        dir.clone()
    };
    let workspace = described["workspace"].as_str().map(str::to_owned);
    let state = match &workspace {
        Some(workspace) if instance.backend != Backend::OfStack => {
            Some(state(&described, &runs_in, workspace))
        }
        _ => None,
    };
    let code = match source(&described["source"]) {
        Some(source) if instance.dir().is_none() => DescribedCode::Source(source),
        _ => DescribedCode::Folder(
            inputs
                .files
                .link(&dir)
                .filter(|target| Some(target) == instance.dir())
                .unwrap_or(dir),
        ),
    };
    Ok(ToolDescription {
        tool: "Atmos",
        code,
        workspace,
        state,
    })
}

fn state(described: &Json, dir: &RelPath, workspace: &str) -> State {
    let backend = match described["backend_type"].as_str() {
        None | Some("") => BackendConfig::local(),
        Some(kind) => BackendConfig::new(Value::text(kind), data::of_json(&described["backend"])),
    };
    match backend.state(dir, workspace) {
        State::InFolder { file } if described["provision"]["workdir"]["enabled"] == true => {
            State::Elsewhere {
                address: file.to_string(),
                certainty: Certainty::Known,
            }
        }
        state => state,
    }
}

/// The address that Atmos fetches.
fn source(source: &Json) -> Option<String> {
    let uri = source.as_str().or(source["uri"].as_str())?;
    Some(match source["version"].as_str() {
        Some(version) if query_value(uri, "ref").is_none() => format!(
            "{uri}{}ref={version}",
            if uri.contains('?') { '&' } else { '?' }
        ),
        _ => uri.to_owned(),
    })
}
