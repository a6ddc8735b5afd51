//! Generates what Atmos would before a run: the variables, the backend and the providers.

use serde_json::{Value, json};

use super::Resolver;
use crate::model::state::State;
use crate::model::{Content, Diagnostic, Result};
use crate::stacks::plan::{PlanRequest, PlanSetup, Question};

pub fn setup(request: &PlanRequest<'_>) -> Result<PlanSetup> {
    let Some(dir) = request.new.dir() else {
        return Diagnostic::error("it has no folder to plan in")
            .hint("Atmos fetches its source when it runs; plan it there")
            .fail();
    };
    let described = describe(request)?;
    let Some(workspace) = &request.new.workspace else {
        return Diagnostic::error("its workspace cannot be worked out")
            .hint("give it a literal one")
            .fail();
    };

    let backend = match described["backend_type"].as_str().unwrap_or_default() {
        "" => json!({}),
        "cloud" => json!({"terraform": {"cloud": described["backend"]}}),
        kind => json!({"terraform": {"backend": {kind: described["backend"]}}}),
    };
    let backend = backend
        .to_string()
        .replace("{terraform_workspace}", workspace);
    let mut files = vec![
        (
            dir.join("zz-vend.auto.tfvars.json"),
            Content::plain(described["vars"].to_string()),
        ),
        (dir.join("backend.tf.json"), Content::plain(backend)),
    ];
    if let Some(providers) = described["providers"].as_object()
        && !providers.is_empty()
    {
        let providers = json!({"provider": providers}).to_string();
        files.push((
            dir.join("providers_override.tf.json"),
            Content::plain(providers),
        ));
    }
    if let (Some(State::InFolder { file: was }), Some(State::InFolder { file: is })) =
        (&request.old.state, &request.new.state)
        && let Some(state) = request.inputs.files.read(was)?
    {
        files.push((is.clone(), state));
    }

    let mut variables = Vec::new();
    for (name, value) in described["env"].as_object().into_iter().flatten() {
        let text = value
            .as_str()
            .map_or_else(|| value.to_string(), str::to_owned);
        variables.push((name.clone(), text));
    }
    Ok(PlanSetup {
        dir: dir.clone(),
        workspace: Some(workspace.clone()),
        files,
        variables,
        wrapper: None,
    })
}

/// An instance's variables, backend and environment: from vend where it can evaluate them all, else
/// from Atmos.
fn describe(request: &PlanRequest<'_>) -> Result<Value> {
    let PlanRequest {
        inputs,
        new,
        programs,
        ..
    } = request;
    let unknown = match Resolver::new(*inputs).evaluate(new) {
        Ok(described) => return Ok(described),
        Err(unknown) => unknown,
    };
    if !programs.is_installed("atmos") {
        return Err(unknown);
    }
    let mut variables = vec![("ATMOS_DESCRIBE_COMPONENT_FILTER", "full".to_owned())];
    if let Some(file) = &inputs.atmos.file {
        variables.push(("ATMOS_CLI_CONFIG_PATH", programs.absolute(&file.parent())));
    }
    let answer = programs.run(&Question {
        why: format!("asking Atmos: {}", unknown.message()),
        program: "atmos",
        arguments: &[
            "describe",
            "component",
            &new.id.name,
            "--stack",
            &new.id.stack,
            "--format",
            "json",
        ],
        variables,
    })?;
    serde_json::from_slice(&answer.stdout).map_err(|_| {
        Diagnostic::error("`atmos describe component` failed")
            .details(answer.complaints)
            .hint("run it yourself to see why")
            .into()
    })
}
