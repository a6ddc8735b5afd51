//! Finds the folders that hold Atmos's configuration.

use crate::model::settings::SETTINGS_FILE;
use crate::model::{Diagnostic, Files, ProjectEnv, RelPath, Result, Suggestion};

pub const CONFIG_NAMES: [&str; 4] = ["atmos.yaml", "atmos.yml", ".atmos.yaml", ".atmos.yml"];
/// Folders in which an `atmos.yaml` belongs to someone else's code or to a test, and so is ignored.
const FOREIGN: [&str; 7] = [
    "components",
    "node_modules",
    "examples",
    "fixtures",
    "testdata",
    "target",
    "vendor",
];

pub fn config_in(files: &dyn Files, dir: &RelPath) -> Option<RelPath> {
    CONFIG_NAMES
        .iter()
        .map(|name| dir.join(name))
        .find(|path| files.is_file(path))
}

/// Finds the Atmos configuration files that apply, from lowest precedence to highest. `chosen` is
/// the `atmos` setting of `vend.yaml`.
pub fn config_files(
    files: &dyn Files,
    env: &ProjectEnv,
    chosen: Option<&RelPath>,
) -> Result<Vec<RelPath>> {
    let environment = &env.variables;
    let root = RelPath::root();
    let file_at = |path: &RelPath| {
        if files.is_file(path) {
            Some(path.clone())
        } else {
            config_in(files, path)
        }
    };
    let named = |text: &str| file_at(&env.path(&root, text.trim()));

    if let Some(list) = environment.first_of(&["ATMOS_CONFIG", "ATMOS_CONFIG_PATH"]) {
        let missing = |text: &str| {
            Diagnostic::error(format!("there is no Atmos configuration at {text}"))
                .hint("correct ATMOS_CONFIG or ATMOS_CONFIG_PATH")
        };
        return list
            .split(',')
            .map(|text| named(text).ok_or_else(|| missing(text).into()))
            .collect();
    }
    let from_variable = environment.get("ATMOS_CLI_CONFIG_PATH").and_then(named);
    let own = match chosen {
        Some(chosen) => Some(file_at(chosen).ok_or_else(|| {
            Diagnostic::error(format!("there is no atmos.yaml at {chosen}"))
                .at(&RelPath::new(SETTINGS_FILE))
                .hint("correct or remove the `atmos` setting")
        })?),
        None if from_variable.is_some() => config_in(files, &root),
        None => match config_in(files, &root) {
            Some(file) => Some(file),
            None => anywhere(files, env)?,
        },
    };
    let system = named("/usr/local/etc/atmos");
    let home = environment
        .get("HOME")
        .and_then(|home| named(&format!("{home}/.atmos")));
    let mut found: Vec<RelPath> = [system, home, own, from_variable]
        .into_iter()
        .flatten()
        .collect();
    found.dedup();
    Ok(found)
}

fn anywhere(files: &dyn Files, env: &ProjectEnv) -> Result<Option<RelPath>> {
    let levels = env.git_top.as_ref().map_or(0, |top| top.segments().count());
    let above =
        (1..=levels).find_map(|level| config_in(files, &RelPath::new(&"../".repeat(level))));
    if above.is_some() {
        return Ok(above);
    }
    let is_own = |dir: &RelPath| {
        !FOREIGN.contains(&dir.name()) && !dir.name().starts_with(".terra") && dir.name() != ".vend"
    };
    let mut found = files.walk(&RelPath::root(), &is_own)?;
    found.retain(|path| {
        CONFIG_NAMES[..2].contains(&path.name()) && !path.as_str().contains(".github/workflows/")
    });
    if found.len() > 1 {
        return Diagnostic::error("this repository has several Atmos configurations")
            .details(found.iter().map(RelPath::to_string))
            .hint(format!(
                "choose one with `{}`, which sets `atmos` in {SETTINGS_FILE}",
                Suggestion::InitWithAtmos(&found[0])
            ))
            .fail();
    }
    Ok(found.pop())
}
