//! What the settings say that a root is given when it runs.

use crate::model::settings::RootSettings;
use crate::model::{Diagnostic, Files, RelPath, Result, Stage};
use crate::syntax::glob::{Glob, any_match};
use crate::syntax::hcl;
use crate::syntax::hcl::evaluate::{NoNames, evaluate_block};
use crate::syntax::hcl::value::Value;

/// The entries of `roots` that match one root, put together.
#[derive(Clone, Default)]
pub struct Given {
    pub backend_config: Vec<String>,
    pub var_files: Vec<String>,
    pub workspace: Option<String>,
}

impl Given {
    pub fn to(settings: &[RootSettings], root: &RelPath, stage: Option<&Stage>) -> Result<Self> {
        let fill = |text: &String| {
            stage.map_or_else(
                || text.clone(),
                |stage| text.replace("{stage}", stage.as_str()),
            )
        };
        let mut given = Self::default();
        for entry in settings {
            if any_match(
                &Glob::all(entry.stacks.iter().map(|glob| glob.replace("{stage}", "*")))?,
                &root.to_string(),
            ) {
                given
                    .backend_config
                    .extend(entry.backend_config.iter().map(fill));
                given.var_files.extend(entry.var_files.iter().map(fill));
                given.workspace = entry.workspace.as_ref().map(fill).or(given.workspace);
            }
        }
        Ok(given)
    }

    /// Whether some of it goes by a stage that it was not given.
    pub fn lacks_stage(&self) -> bool {
        self.backend_config
            .iter()
            .chain(&self.var_files)
            .chain(&self.workspace)
            .any(|text| text.contains("{stage}"))
    }

    /// The var files of a run, from the weakest to the strongest: those that Terraform loads by
    /// itself, and then the given ones.
    pub fn all_var_files(&self, files: &dyn Files, root: &RelPath) -> Result<Vec<RelPath>> {
        let mut found = files.walk(root, &|_| false)?;
        let is_usual = |file: &RelPath| file.name().trim_end_matches(".json") == "terraform.tfvars";
        found.retain(|file| {
            is_usual(file)
                || file
                    .name()
                    .trim_end_matches(".json")
                    .ends_with(".auto.tfvars")
        });
        found.sort_by_key(|file| !is_usual(file));
        found.extend(self.var_files.iter().map(|file| root.join(file)));
        Ok(found)
    }

    pub fn backend_files(&self, root: &RelPath) -> impl Iterator<Item = RelPath> {
        self.backend_config
            .iter()
            .filter(|entry| !entry.contains('='))
            .map(|file| root.join(file))
    }

    /// A map for each entry of `backend_config`.
    pub fn backend_settings(&self, files: &dyn Files, root: &RelPath) -> Result<Vec<Value>> {
        let mut settings = Vec::new();
        for entry in &self.backend_config {
            if let Some((key, value)) = entry.split_once('=') {
                settings.push(Value::map([(key.trim().to_owned(), Value::text(value))]));
                continue;
            }
            let Some(file) = hcl::read(files, &root.join(entry))? else {
                return Diagnostic::error(format!(
                    "the backend configuration of {root} is missing"
                ))
                .at(&root.join(entry))
                .hint("create it, or correct `roots` in vend.yaml")
                .fail();
            };
            settings.push(evaluate_block(&file, &NoNames));
        }
        Ok(settings)
    }
}
