//! Generates what Atmos would before a run: the variables, the backend, the providers and other
//! files.

use serde_json::{Value, json};

use super::{Resolver, describe};
use crate::interface::GENERATED_BACKEND;
use crate::model::state::State;
use crate::model::{Content, Diagnostic, RelPath, Result};
use crate::stacks::local_state::state_files;
use crate::stacks::plan::{PlanRequest, PlanSetup};

pub fn setup(request: &PlanRequest<'_>) -> Result<PlanSetup> {
    let PlanRequest {
        inputs,
        new,
        programs,
        ..
    } = *request;
    let mut setup = match new.dir() {
        Some(dir) => in_folder(request, dir)?,
        None => in_download(request)?,
    };
    let described = if programs.is_installed("atmos") {
        describe::component(inputs, new, programs, &[])?
    } else {
        Resolver::new(inputs).evaluate(new)?
    };
    let settings = &inputs.atmos.terraform;
    if settings.generates_files && is_filled(&described["generate"]) {
        describe::ask(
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

/// A local state comes along from the old folder.
fn in_folder(request: &PlanRequest<'_>, dir: &RelPath) -> Result<PlanSetup> {
    let mut files = Vec::new();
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

/// The code goes beside the download, so that none of an earlier version's files is among it.
fn in_download(request: &PlanRequest<'_>) -> Result<PlanSetup> {
    let (Some(download), Some(fetched)) = (request.new.download(), request.fetched) else {
        return Diagnostic::error("vend cannot fetch its source")
            .hint("plan it with Atmos")
            .fail();
    };
    let dir = RelPath::new(&format!("{download}.vend"));
    let mut files: Vec<_> = fetched
        .0
        .iter()
        .map(|(file, content)| (dir.join(file.as_str()), content.clone()))
        .collect();
    for file in state_files(request.inputs.files, download)? {
        let place = dir.join(file.seen_from(download).as_str());
        files.extend(
            request
                .inputs
                .files
                .read(&file)?
                .map(|state| (place, state)),
        );
    }
    Ok(PlanSetup {
        dir,
        files,
        ..PlanSetup::default()
    })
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
