//! Reads `atmos.yaml`. The files are merged as Atmos merges them, and only the settings that decide
//! stack names, folders and state addresses are kept.

use crate::model::{Diagnostic, Files, ProjectEnv, RelPath, Result};
use crate::syntax::glob;
use crate::syntax::template::MissingKey;
use crate::syntax::yaml::{ListStrategy, Node, Value, merge};

const MAX_IMPORT_DEPTH: usize = 10;
/// An Atmos `edition` older than this date does not inherit `metadata` from base components.
const METADATA_INHERITANCE_SINCE: &str = "2025-12-06";

/// The environment variables that override a setting, each with the setting's path.
const OVERRIDES: [(&str, &str); 13] = [
    (
        "ATMOS_COMPONENTS_TERRAFORM_AUTO_GENERATE_BACKEND_FILE",
        "components.terraform.auto_generate_backend_file",
    ),
    (
        "ATMOS_COMPONENTS_TERRAFORM_AUTO_GENERATE_FILES",
        "components.terraform.auto_generate_files",
    ),
    (
        "ATMOS_COMPONENTS_TERRAFORM_COMMAND",
        "components.terraform.command",
    ),
    ("ATMOS_BASE_PATH", "base_path"),
    ("ATMOS_STACKS_BASE_PATH", "stacks.base_path"),
    ("ATMOS_STACKS_INCLUDED_PATHS", "stacks.included_paths"),
    ("ATMOS_STACKS_EXCLUDED_PATHS", "stacks.excluded_paths"),
    ("ATMOS_STACKS_NAME_TEMPLATE", "stacks.name_template"),
    ("ATMOS_STACKS_NAME_PATTERN", "stacks.name_pattern"),
    (
        "ATMOS_SETTINGS_LIST_MERGE_STRATEGY",
        "settings.list_merge_strategy",
    ),
    ("ATMOS_VENDOR_BASE_PATH", "vendor.base_path"),
    ("ATMOS_EDITION", "edition"),
    ("ATMOS_PROFILE", "profiles.default"),
];

/// How stacks get their names.
#[derive(Clone)]
pub enum Naming {
    Template(Node),
    Pattern(String),
    ManifestId,
}

/// The `templates.settings` section of `atmos.yaml`.
#[derive(Clone)]
pub struct Templates {
    pub enabled: bool,
    pub has_sprig: bool,
    pub delimiters: Option<(String, String)>,
    pub evaluations: usize,
    pub missing: MissingKey,
}

#[derive(Clone)]
pub struct TerraformSettings {
    pub writes_backend: bool,
    /// Whether the files of a `generate` section are written before a run.
    pub generates_files: bool,
    pub has_workspaces: bool,
    pub prefix_separator: String,
    pub command: Option<String>,
}

impl TerraformSettings {
    fn read(merged: &Node, guess: bool) -> Self {
        let text = |path: &[&str]| merged.str_at(&[&["components", "terraform"], path].concat());
        let flag = |key| text(&[key]).map(|flag| flag.eq_ignore_ascii_case("true") || flag == "1");
        Self {
            writes_backend: flag("auto_generate_backend_file").unwrap_or(guess),
            generates_files: flag("auto_generate_files").unwrap_or(guess),
            has_workspaces: flag("workspaces_enabled").unwrap_or(true),
            prefix_separator: text(&["workspace", "prefix_separator"])
                .unwrap_or("-")
                .to_owned(),
            command: text(&["command"]).map(str::to_owned),
        }
    }
}

#[derive(Clone)]
pub struct Config {
    /// The configuration file with the highest precedence. If there is none, the layout and the
    /// stack names are guessed.
    pub file: Option<RelPath>,
    /// Every file that went into this configuration.
    pub reads: Vec<RelPath>,
    pub base: RelPath,
    pub stacks_dir: Option<RelPath>,
    pub vendor_path: Option<RelPath>,
    /// The `version` section, which configures Atmos's version tracker.
    pub(super) tracker: Node,
    /// The `env` section: variables that every run gets, unless its stack overrides them.
    pub(super) env: Option<Node>,
    pub(super) included: Vec<String>,
    pub(super) excluded: Vec<String>,
    pub(super) naming: Naming,
    pub(super) inherit_metadata: bool,
    pub(super) inherit_source: bool,
    pub terraform: TerraformSettings,
    pub(super) templates: Templates,
    pub(super) lists: ListStrategy,
    pub(super) key_delimiter: Option<String>,
    component_bases: Vec<(String, RelPath)>,
}

impl Config {
    /// Merges those of `candidates` that exist in `files`.
    pub fn load(files: &dyn Files, env: &ProjectEnv, candidates: &[RelPath]) -> Result<Self> {
        let mut layers = Layering {
            files,
            env,
            merged: Node::empty_map(),
            reads: Vec::new(),
            base_anchor: RelPath::root(),
        };
        let present: Vec<&RelPath> = candidates
            .iter()
            .filter(|file| files.is_file(file))
            .collect();
        for file in &present {
            layers.add_location(file)?;
        }
        let file = present.last().copied().cloned();
        layers.add_environment();
        layers.add_profiles(&file.as_ref().map(RelPath::parent).unwrap_or_default())?;
        layers.add_environment();

        let Layering {
            merged,
            reads,
            base_anchor,
            ..
        } = layers;
        let text = |path: &[&str]| merged.str_at(path);
        let flag = |path: &[&str]| merged.at(path).and_then(Node::as_bool);
        let guess = file.is_none();
        let stacks_path = text(&["stacks", "base_path"]).or(guess.then_some("stacks"));
        let base = base_path(files, env, &merged, &base_anchor, stacks_path);
        let stacks = merged
            .at(&["stacks"])
            .cloned()
            .unwrap_or_else(Node::empty_map);
        let mut included = stacks.texts("included_paths")?;
        if included.is_empty() {
            included.push("**/*".into());
        }
        let bases = merged
            .at(&["components"])
            .into_iter()
            .flat_map(Node::entries)
            .map(|(kind, section)| (kind.to_string(), section.str_at(&["base_path"])));
        let from_variables = ["terraform", "helmfile", "packer"].map(|kind| {
            (
                kind.to_owned(),
                env.variables.get(&format!(
                    "ATMOS_COMPONENTS_{}_BASE_PATH",
                    kind.to_uppercase()
                )),
            )
        });
        let component_bases = from_variables
            .into_iter()
            .chain(bases)
            .filter_map(|(kind, path)| Some((kind, env.path(&base, path?))))
            .collect();
        let old_edition = text(&["edition"]).is_some_and(|edition| {
            edition < METADATA_INHERITANCE_SINCE && !METADATA_INHERITANCE_SINCE.starts_with(edition)
        });
        Ok(Self {
            stacks_dir: stacks_path.map(|path| env.path(&base, path)),
            vendor_path: text(&["vendor", "base_path"]).map(|path| env.path(&base, path)),
            tracker: merged
                .at(&["version"])
                .cloned()
                .unwrap_or_else(Node::empty_map),
            env: merged.at(&["env"]).cloned(),
            included,
            excluded: stacks.texts("excluded_paths")?,
            naming: match (
                stacks
                    .at(&["name_template"])
                    .filter(|node| node.as_str() != Some("")),
                text(&["stacks", "name_pattern"]),
            ) {
                (Some(template), _) => Naming::Template(template.clone()),
                (None, Some(pattern)) => Naming::Pattern(pattern.to_owned()),
                (None, None) => Naming::ManifestId,
            },
            inherit_metadata: flag(&["stacks", "inherit", "metadata"]).unwrap_or(!old_edition),
            inherit_source: flag(&["stacks", "inherit", "source"]).unwrap_or(true),
            terraform: TerraformSettings::read(&merged, guess),
            templates: templates(merged.at(&["templates", "settings"]), guess),
            lists: merged
                .at(&["settings", "list_merge_strategy"])
                .map(list_strategy)
                .transpose()?
                .unwrap_or_default(),
            key_delimiter: text(&["settings", "yaml", "key_delimiter"]).map(str::to_owned),
            component_bases,
            file,
            reads,
            base,
        })
    }

    /// Whether a change to the file at `path` could change this configuration.
    pub fn may_depend_on(&self, path: &RelPath) -> bool {
        self.reads.contains(path) || path.as_str().contains("atmos.d/")
    }

    /// Whether an environment variable could change this configuration.
    pub fn may_depend_on_variable(name: &str) -> bool {
        name.starts_with("ATMOS_")
    }

    pub fn is_guess(&self) -> bool {
        self.file.is_none()
    }

    /// The folder that holds the components of a type.
    pub fn component_base(&self, kind: &str) -> RelPath {
        let configured = self.component_bases.iter().find(|(name, _)| name == kind);
        configured.map_or_else(
            || self.base.join("components").join(kind),
            |(_, base)| base.clone(),
        )
    }

    /// The folders that hold Atmos components. Terraform code in these folders is never treated as
    /// a root of its own.
    pub fn component_dirs(&self) -> Vec<RelPath> {
        self.vendored_bases()
            .into_iter()
            .map(|(_, base)| base)
            .collect()
    }

    /// The base folders of the types that Atmos vendors.
    pub fn vendored_bases(&self) -> Vec<(&'static str, RelPath)> {
        ["terraform", "helmfile", "packer"]
            .map(|kind| (kind, self.component_base(kind)))
            .into()
    }
}

pub(super) fn list_strategy(node: &Node) -> Result<ListStrategy> {
    let name = node
        .as_str()
        .filter(|name| !name.is_empty())
        .unwrap_or("replace");
    ListStrategy::named(name).ok_or_else(|| {
        node.error(format!("unknown list merge strategy `{name}`"))
            .hint("use replace, append or merge")
            .into()
    })
}

fn templates(settings: Option<&Node>, guess: bool) -> Templates {
    let at = |key| settings.and_then(|settings| settings.at(&[key]));
    let delimiters = match at("delimiters").map_or(&[][..], Node::items) {
        [left, right] => left.as_str().zip(right.as_str()).filter(|(left, right)| {
            (*left, *right) != ("{{", "}}") && !left.is_empty() && !right.is_empty()
        }),
        _ => None,
    };
    Templates {
        enabled: at("enabled").and_then(Node::as_bool).unwrap_or(guess),
        has_sprig: at("sprig")
            .and_then(|sprig| sprig.get("enabled")?.as_bool())
            .unwrap_or(guess),
        delimiters: delimiters.map(|(left, right)| (left.to_owned(), right.to_owned())),
        evaluations: at("evaluations")
            .and_then(|count| count.as_str()?.parse().ok())
            .unwrap_or(1)
            .clamp(1, 10),
        missing: if at("ignore_missing_template_values").and_then(Node::as_bool) == Some(true) {
            MissingKey::Ignore
        } else {
            MissingKey::Fail
        },
    }
}

/// Resolves `base_path`. Atmos's own result depends on the folder that it is run from, so vend
/// tries each candidate and takes the first that contains the stacks.
fn base_path(
    files: &dyn Files,
    env: &ProjectEnv,
    merged: &Node,
    anchor: &RelPath,
    stacks: Option<&str>,
) -> RelPath {
    let node = merged.at(&["base_path"]);
    let text = node
        .filter(|node| node.tag().is_none())
        .and_then(Node::as_str)
        .unwrap_or("");
    let root = RelPath::root();
    let top = env.git_top.clone().unwrap_or_default();
    let dotted = text == "." || text == ".." || text.starts_with("./") || text.starts_with("../");
    let anchors = if dotted {
        [anchor, &root, &top]
    } else {
        [&root, &top, anchor]
    };
    let candidates = anchors.map(|anchor| env.path(anchor, text));
    let holds_stacks =
        |base: &&RelPath| stacks.is_some_and(|stacks| files.is_dir(&env.path(base, stacks)));
    candidates
        .iter()
        .find(holds_stacks)
        .or_else(|| candidates.iter().find(|base| files.is_dir(base)))
        .unwrap_or(&root)
        .clone()
}

/// Merges configuration files in Atmos's order.
struct Layering<'a> {
    files: &'a dyn Files,
    env: &'a ProjectEnv,
    merged: Node,
    reads: Vec<RelPath>,
    /// The folder that a `base_path` starting with `.` or `..` is relative to.
    base_anchor: RelPath,
}

impl Layering<'_> {
    fn add_location(&mut self, file: &RelPath) -> Result<()> {
        let dir = file.parent();
        let top = self
            .env
            .git_top
            .clone()
            .filter(|top| *top != dir && dir.is_within(&RelPath::root()));
        for dir in top.iter().chain([&dir]) {
            self.add_dir(&dir.join("atmos.d"), 1)?;
            self.add_dir(&dir.join(".atmos.d"), 1)?;
        }
        self.add_file(file, 0)?;
        if self
            .merged
            .at(&["base_path"])
            .and_then(Node::location)
            .is_some_and(|place| place.file == *file)
        {
            self.base_anchor = dir;
        }
        Ok(())
    }

    fn add_dir(&mut self, dir: &RelPath, depth: usize) -> Result<()> {
        let mut found = self.files.walk(dir, &|_| true)?;
        found.retain(|path| path.name().ends_with(".yaml") || path.name().ends_with(".yml"));
        found.sort_by_key(|path| (path.segments().count(), path.clone()));
        for file in &found {
            self.add_file(file, depth)?;
        }
        Ok(())
    }

    fn add_file(&mut self, file: &RelPath, depth: usize) -> Result<()> {
        if depth > MAX_IMPORT_DEPTH || (depth > 0 && self.reads.contains(file)) {
            return Ok(());
        }
        let node = Node::parse(file, &self.files.text(file)?.unwrap_or_default())?;
        self.reads.push(file.clone());
        if node.as_map().is_none() {
            return if node.is_null() {
                Ok(())
            } else {
                Diagnostic::error("the configuration must be a map")
                    .at(file)
                    .hint("write `key: value` lines")
                    .fail()
            };
        }
        let base = self
            .env
            .path(&file.parent(), node.str_at(&["base_path"]).unwrap_or(""));
        // As in Atmos, an import that names nothing here is passed over.
        for import in node
            .at(&["import"])
            .map_or(&[][..], Node::items)
            .iter()
            .filter_map(Node::as_str)
        {
            let path = self.env.path(&base, import);
            self.add_dir(&path, depth + 1)?;
            for extension in ["", ".yaml", ".yml"] {
                let mut found =
                    glob::expand(self.files, &RelPath::new(&format!("{path}{extension}")))?;
                found.retain(|path| path.name().ends_with("ml"));
                for file in &found {
                    self.add_file(file, depth + 1)?;
                }
            }
        }
        self.merged = merge(&self.merged, &node, ListStrategy::Replace);
        Ok(())
    }

    fn add_profiles(&mut self, config_dir: &RelPath) -> Result<()> {
        let names = self
            .merged
            .str_at(&["profiles", "default"])
            .unwrap_or("")
            .to_owned();
        let stack_paths: Vec<RelPath> = self
            .merged
            .str_at(&["profiles", "base_path"])
            .into_iter()
            .chain([".atmos/profiles", "profiles"])
            .map(|stack_path| self.env.path(config_dir, stack_path))
            .collect();
        for name in names
            .split(',')
            .map(str::trim)
            .filter(|name| !name.is_empty())
        {
            if let Some(dir) = stack_paths
                .iter()
                .map(|stack_path| stack_path.join(name))
                .find(|dir| self.files.is_dir(dir))
            {
                self.add_dir(&dir, 1)?;
            }
        }
        Ok(())
    }

    fn add_environment(&mut self) {
        for (variable, setting) in OVERRIDES {
            let Some(text) = self.env.variables.get(variable) else {
                continue;
            };
            let path: Vec<&str> = setting.split('.').collect();
            let value = if setting.ends_with("_paths") {
                Value::List(text.split(',').map(Node::from).collect()).into()
            } else {
                text.into()
            };
            self.merged = self.merged.with(&path, value);
            if path == ["base_path"] {
                self.base_anchor = RelPath::root();
            }
        }
    }
}
