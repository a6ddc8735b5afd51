//! Sets up `terraform plan` for an Atmos instance, and asks the real Atmos to describe an instance.

use serde_json::{Value, Value as Json, json};

use super::Resolver;
use super::backend::workdir;
use crate::interface::{BackendConfig, GENERATED_BACKEND};
use crate::manifest::filter::{Algorithm, Filter};
use crate::model::address::query_value;
use crate::model::backend::{Certainty, State};
use crate::model::{Content, Diagnostic, RelPath, Result};
use crate::stacks::confirm::{DescribedCode, ToolDescription};
use crate::stacks::plan::{PlanRequest, PlanSetup, Programs, Question, state_files};
use crate::stacks::{Backend, Inputs, Instance};
use crate::syntax::hcl::functions;

pub fn setup(request: &PlanRequest<'_>) -> Result<PlanSetup> {
    let PlanRequest {
        inputs,
        new,
        programs,
        ..
    } = *request;

    let described = if programs.is_installed("atmos") {
        component(inputs, new, programs, &[])?
    } else {
        Resolver::new(inputs).evaluate(new)?
    };
    let mut setup = match new.dir() {
        Some(dir) => in_folder(request, dir, &described)?,
        None => in_download(request, &described["source"])?,
    };
    let settings = &inputs.atmos.terraform;
    if settings.generates_files && is_filled(&described["generate"]) {
        ask(
            inputs,
            programs,
            &[
                "terraform",
                "generate",
                "files",
                &new.id.name,
                "--stack",
                &new.id.stack,
            ],
        )?;
    }

    let Some(workspace) = described["workspace"].as_str().or(new.workspace.as_deref()) else {
        return Diagnostic::error("its workspace cannot be worked out")
            .hint("give it a literal one")
            .fail();
    };
    let mut write = |name: &str, text: String| {
        setup
            .files
            .push((setup.dir.join(name), Content::plain(text)));
    };
    write("zz-vend.auto.tfvars.json", described["vars"].to_string());
    if settings.writes_backend
        && let Some(backend) = backend(&described)
    {
        write(
            GENERATED_BACKEND,
            backend
                .to_string()
                .replace("{terraform_workspace}", workspace),
        );
    }
    if is_filled(&described["providers"]) {
        write(
            "providers_override.tf.json",
            json!({"provider": described["providers"]}).to_string(),
        );
    }
    if let Some(requirements) = requirements(&described) {
        write("terraform_override.tf.json", requirements.to_string());
    }

    for (name, value) in described["env"].as_object().into_iter().flatten() {
        let text = value
            .as_str()
            .map_or_else(|| value.to_string(), str::to_owned);
        setup.variables.push((name.clone(), text));
    }
    setup.workspace = Some(workspace.to_owned());
    setup.program = Resolver::new(inputs)
        .command(new)
        .or(settings.command.clone());
    Ok(setup)
}

/// Sets up a plan that runs in a component folder. A local state is copied over from the old
/// folder.
fn in_folder(request: &PlanRequest<'_>, dir: &RelPath, described: &Value) -> Result<PlanSetup> {
    let mut files = Vec::new();
    if described["provision"]["workdir"]["enabled"] == true {
        let id = &request.new.id;
        files = carried_states(
            request,
            &workdir(request.inputs.atmos, id.kind.as_str(), &id.stack, &id.name),
            dir,
        )?;
    }
    if let (Some(State::InFolder { file: was }), Some(State::InFolder { file: is })) =
        (&request.old.state, &request.new.state)
        && let Some(state) = request.inputs.files.read(was)?
    {
        files.push((is.clone(), state));
    }
    Ok(PlanSetup {
        dir: dir.clone(),
        files,
        ..PlanSetup::default()
    })
}

/// Sets up a plan for a just-in-time source. The new code goes in a folder beside Atmos's download,
/// so that no file of an earlier version is mixed in.
fn in_download(request: &PlanRequest<'_>, source: &Value) -> Result<PlanSetup> {
    let (Some(download), Some(fetched)) = (request.new.download(), request.fetched) else {
        return Diagnostic::error("vend cannot fetch its source")
            .hint("plan it with Atmos")
            .fail();
    };
    let dir = RelPath::new(&format!("{download}.vend"));
    let globs = |key: &str| {
        source[key]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(Value::as_str)
            .map(str::to_owned)
            .collect()
    };
    let filter = Filter {
        algorithm: Algorithm::Vendor,
        include: globs("included_paths"),
        exclude: globs("excluded_paths"),
    }
    .compile()?;
    let mut files = carried_states(request, download, &dir)?;
    for (file, content) in fetched.0.iter().filter(|(file, _)| filter.reaches(file)) {
        files.push((dir.join(file.as_str()), content.clone()));
    }
    Ok(PlanSetup {
        dir,
        files,
        ..PlanSetup::default()
    })
}

/// Returns the local state files under `from`, each with the path that it would have under `to`.
fn carried_states(
    request: &PlanRequest<'_>,
    from: &RelPath,
    to: &RelPath,
) -> Result<Vec<(RelPath, Content)>> {
    let mut states = Vec::new();
    for file in state_files(request.inputs.files, from)? {
        let place = to.join(file.seen_from(from).as_str());
        states.extend(
            request
                .inputs
                .files
                .read(&file)?
                .map(|state| (place, state)),
        );
    }
    Ok(states)
}

fn is_filled(section: &Value) -> bool {
    section
        .as_object()
        .is_some_and(|entries| !entries.is_empty())
}

fn backend(described: &Value) -> Option<Value> {
    match described["backend_type"].as_str()? {
        "" => None,
        "cloud" => Some(json!({"terraform": {"cloud": described["backend"]}})),
        kind => Some(json!({"terraform": {"backend": {kind: described["backend"]}}})),
    }
}

fn requirements(described: &Value) -> Option<Value> {
    let mut terraform = json!({});
    if is_filled(&described["required_providers"]) {
        terraform["required_providers"] = described["required_providers"].clone();
    }
    if let Some(version) = described["required_version"].as_str()
        && !version.is_empty()
    {
        terraform["required_version"] = version.into();
    }
    is_filled(&terraform).then(|| json!({"terraform": terraform}))
}

/// The YAML functions that Atmos is told to skip. They read other instances' states, which needs
/// credentials and does not affect any state address.
const SKIPPED: [&str; 2] = ["--skip=terraform.output", "--skip=terraform.state"];

/// Runs Atmos with the project's configuration, and returns its output.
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

/// Asks Atmos for everything that it would pass to a run of the instance.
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
        Some(kind) => BackendConfig::new(
            crate::syntax::hcl::value::Value::text(kind),
            functions::of_json(&described["backend"]),
        ),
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
