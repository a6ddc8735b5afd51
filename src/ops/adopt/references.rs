//! The relative paths in a project's Terraform code, which decide where a version folder can stand.

use std::sync::LazyLock;

use regex::Regex;

use crate::interface::is_terraform_file;
use crate::model::generated::is_generated;
use crate::model::{Files, RelPath, Result};

/// Finds paths in comments too, which at worst picks the more careful layout.
static CLIMBING_PATH: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r#""(?:\$\{path\.(?:module|root|cwd)\}/|\./)?(\.\./[^"$]*)"#).ok());

/// A path in a Terraform file that climbs out of its folder.
pub struct Reference {
    pub file: RelPath,
    pub written: String,
    pub to: RelPath,
}

/// Every path that starts with `../` in the Terraform files below `dirs`.
pub fn find(files: &dyn Files, dirs: impl IntoIterator<Item = RelPath>) -> Result<Vec<Reference>> {
    let mut references = Vec::new();
    for dir in dirs {
        for file in files
            .walk(&dir, &|below| !is_generated(below.name()))?
            .into_iter()
            .filter(is_terraform_file)
        {
            let Ok(Some(text)) = files.text(&file) else {
                continue;
            };
            let paths = CLIMBING_PATH
                .iter()
                .flat_map(|pattern| pattern.captures_iter(&text))
                .map(|found| found[1].to_owned());
            references.extend(paths.map(|written| Reference {
                to: file.parent().join(&written),
                file: file.clone(),
                written,
            }));
        }
    }
    Ok(references)
}
