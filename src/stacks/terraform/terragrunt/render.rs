//! What the installed Terragrunt says of a unit.

use super::{TerragruntUnit, state};
use crate::interface::Module;
use crate::model::encoding::printable;
use crate::model::state::{Certainty, State};
use crate::model::{Diagnostic, RelPath, Result};
use crate::stacks::Inputs;
use crate::stacks::confirm::{DescribedCode, ToolDescription};
use crate::stacks::plan::{Programs, Question};
use crate::stacks::terraform::call::is_relative;
use crate::syntax::hcl::data;
use crate::syntax::hcl::value::Value;

pub fn describe(
    inputs: Inputs<'_>,
    dir: &RelPath,
    programs: &dyn Programs,
) -> Result<ToolDescription> {
    let printed = programs.run(&Question {
        program: "terragrunt",
        dir,
        arguments: &["render", "--json", "--non-interactive"],
        variables: Vec::new(),
    })?;
    // The copy's paths stand for the project's.
    let top = inputs.env.git_top.clone().unwrap_or_default();
    let text = printable(&printed).replace(&programs.absolute(&top), &inputs.env.absolute(&top));
    let Ok(rendered) = serde_json::from_str(&text) else {
        return Diagnostic::error("`terragrunt render` printed no description")
            .at(dir)
            .hint("run it there to see why")
            .fail();
    };
    let config = data::of_json(&rendered);
    let source = config
        .get("terraform")
        .and_then(|terraform| terraform.get("source")?.known_text())
        .unwrap_or_default();
    let code = if is_relative(&source) || source.starts_with('/') {
        DescribedCode::Folder(inputs.env.path(dir, &source))
    } else {
        DescribedCode::Source(source)
    };

    let mut unit = TerragruntUnit::default();
    if let Some(Value::Map(blocks)) = config.get("generate") {
        for block in blocks.values() {
            unit.generate_file(dir, block);
        }
    }
    // Terragrunt says nothing of a backend in the code.
    let mut files = Module::read_leniently(inputs.files, dir)?.files;
    if let DescribedCode::Folder(source) = &code {
        files.extend(Module::read_leniently(inputs.files, source)?.files);
    }
    let mut as_run = Module {
        dir: dir.clone(),
        files,
        given: None,
    };
    unit.generate_into(&mut as_run);
    unit.set_backend(dir, config.get("remote_state"));
    let nowhere = State::Elsewhere {
        address: "no backend".to_owned(),
        certainty: Certainty::Known,
    };
    let backend = unit.backend_with(&as_run);
    Ok(ToolDescription {
        tool: "Terragrunt",
        workspace: None,
        code,
        state: state(inputs.env, dir, backend, None).or(Some(nowhere)),
    })
}
