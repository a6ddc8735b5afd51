//! Reads and edits the three places where an Atmos instance can have its version:
//! `metadata.component`, `source.version`, and a `?ref=` in the source's address.

use std::ops::Range;
use std::sync::{Arc, LazyLock};

use super::backend::workdir;
use super::scope::Scope;
use crate::model::address::{query_value, with_query};
use crate::model::secret::{Secret, percent_decode};
use crate::model::source::Origin;
use crate::model::{Diagnostic, RelPath, Result, Site, Source, Version};
use crate::stacks::edits::{PinEditor, Syntax};
use crate::stacks::instance::{Code, Instance, Pin, PinForm, RemoteModule, Repin};
use crate::syntax::yaml::{Node, Value};

/// The sections that feed values to a run. If a YAML alias copies a pin into one of these, editing
/// the pin would change that value too.
const VALUE_SECTIONS: [&str; 7] = [
    "vars",
    "settings",
    "env",
    "backend",
    "providers",
    "overrides",
    "locals",
];

/// The key of an instance that holds its version.
#[derive(Clone)]
pub enum AtmosPin {
    MetadataComponent,
    SourceVersion {
        module: RemoteModule,
    },
    /// The `?ref=` in `source` or, with `in_map`, in `source.uri`.
    SourceRef {
        uri: Secret,
        in_map: bool,
        module: RemoteModule,
    },
}

/// The pin of an instance that Atmos fetches just in time.
pub struct SourcePin {
    pub form: AtmosPin,
    pub node: Node,
    /// The source without the version.
    pub address: String,
}

impl SourcePin {
    pub fn find(scope: &Scope<'_>) -> Option<Self> {
        let source = scope.get(&["source"])?;
        let in_map = source.as_map().is_some();
        let node = if in_map {
            source.at(&["uri"])?
        } else {
            &source
        };
        let evaluated = scope.text(node);
        let uri = &evaluated.text;
        let address = Source::parse(uri.split('?').next()?)
            .map(|source| source.to_string())
            .unwrap_or_default();
        let version = source.at(&["version"]);
        let follows_version = version.is_some() && node.as_str()?.contains(".version");
        let module = RemoteModule {
            source: evaluated
                .known()
                .and_then(|uri| with_ref(uri, follows_version)),
            download: download(scope),
            ..RemoteModule::default()
        };
        let has_own_ref = query_value(uri, "ref").is_some() && !follows_version;
        if has_own_ref {
            let form = AtmosPin::SourceRef {
                uri: Secret::new(node.as_str()?),
                in_map,
                module,
            };
            return Some(Self {
                form,
                node: node.clone(),
                address,
            });
        }
        Some(Self {
            form: AtmosPin::SourceVersion { module },
            node: version?.clone(),
            address,
        })
    }

    /// Whether the version is written as a YAML number. Atmos accepts only a string there.
    pub fn is_number(&self) -> bool {
        let is_plain_number = matches!(self.node.value(), Value::Scalar { text, plain: true } if text.parse::<f64>().is_ok());
        is_plain_number && self.node.tag().is_none()
    }

    /// The version in the pin's evaluated text.
    pub fn version(&self, text: &str) -> Version {
        match (&self.form, query_value(text, "ref")) {
            (AtmosPin::SourceRef { .. }, Some(span)) => Version::new(&percent_decode(&text[span])),
            _ => Version::new(text),
        }
    }
}

/// Returns the source's address with a `ref` parameter that any version can be put into, or `None`
/// if `ref` would not select the version.
fn with_ref(uri: &str, follows_version: bool) -> Option<Secret> {
    let address = match query_value(uri, "ref") {
        Some(_) => uri.to_owned(),
        None if follows_version => return None,
        None if uri.contains('?') => format!("{uri}&ref=0"),
        None => format!("{uri}?ref=0"),
    };
    matches!(Source::parse(&address).ok()?.origin, Origin::Git { .. }).then(|| Secret::new(address))
}

/// Returns the folder into which Atmos downloads the instance's source.
fn download(scope: &Scope<'_>) -> Option<RelPath> {
    let config = scope.inputs.atmos;
    if scope.has_workdir() {
        return Some(workdir(
            config,
            scope.kind,
            scope.stack.as_ref()?.known()?,
            scope.name,
        ));
    }
    let chosen = ["metadata", "settings"]
        .iter()
        .find_map(|section| scope.get(&[section, "working_directory"]));
    Some(match chosen {
        Some(dir) => scope
            .inputs
            .env
            .path(&RelPath::root(), scope.text(&dir).known()?),
        None => config
            .component_base(scope.kind)
            .join(scope.text(&scope.folder()).known()?),
    })
}

impl AtmosPin {
    /// Wraps the pin form in an `Arc`. Nearly every instance uses `metadata.component`, so those
    /// instances share one allocation.
    pub fn shared(self) -> Arc<Self> {
        static USUAL: LazyLock<Arc<AtmosPin>> =
            LazyLock::new(|| Arc::new(AtmosPin::MetadataComponent));
        if matches!(self, Self::MetadataComponent) {
            USUAL.clone()
        } else {
            Arc::new(self)
        }
    }

    /// The keys below the instance that hold the pin, and their new value.
    pub fn setting(&self, repin: &Repin<'_>) -> (&'static [&'static str], String) {
        match (self, &repin.instance.code, &repin.dir) {
            (Self::SourceRef { uri, in_map, .. }, ..) => {
                let keys: &[&str] = if *in_map {
                    &["source", "uri"]
                } else {
                    &["source"]
                };
                (
                    keys,
                    with_query(uri.expose(), "ref", repin.version.as_str()),
                )
            }
            (Self::MetadataComponent, Code::Folder { base, .. }, Some(dir)) => {
                (&["metadata", "component"], dir.seen_from(base).to_string())
            }
            _ => (&["source", "version"], repin.version.to_string()),
        }
    }

    fn computed(&self, instance: &Instance, site: &Site, key: &str, wanted: &str) -> Diagnostic {
        let folder = if matches!(self, Self::MetadataComponent) {
            instance.folder_name()
        } else {
            None
        };
        let current = folder
            .or_else(|| instance.version.as_ref().map(Version::to_string))
            .unwrap_or_default();
        Diagnostic::error(format!(
            "the pin of {} is computed, so vend cannot move it",
            instance.id
        ))
        .at(site.location())
        .hint(format!(
            "write today's value there, `{key}: {current}`, and run this again to get `{wanted}`"
        ))
    }
}

impl PinForm for AtmosPin {
    fn can_override(&self, _: &Pin) -> bool {
        true
    }

    fn remote_module(&self) -> Option<&RemoteModule> {
        match self {
            Self::MetadataComponent => None,
            Self::SourceVersion { module } | Self::SourceRef { module, .. } => Some(module),
        }
    }

    fn edit(&self, pin: &Pin, repin: &Repin<'_>, editor: &mut PinEditor<'_>) -> Result<()> {
        let id = &repin.instance.id;
        let (keys, value) = self.setting(repin);
        let path = [&["components", id.kind.as_str(), &id.name], keys].concat();
        match &pin.site {
            Some(
                site @ Site {
                    span: Some(span), ..
                },
            ) if serves_only_this_move(editor, site, span) => {
                editor
                    .edits
                    .replace(&site.file, span.clone(), value, Syntax::YamlScalar);
            }
            // An override would overwrite the expression itself.
            Some(site @ Site { span: None, .. })
                if site.file == pin.stack_path
                    && editor
                        .yaml(&pin.stack_path)
                        .is_none_or(|root| root.at(&path).is_some()) =>
            {
                let key = keys[keys.len() - 1];
                editor
                    .refusals
                    .push(self.computed(repin.instance, site, key, &value));
            }
            _ => editor
                .new_pins
                .push(pin.replaced(repin.instance, keys, value)),
        }
        Ok(())
    }
}

fn serves_only_this_move(editor: &mut PinEditor<'_>, site: &Site, span: &Range<usize>) -> bool {
    !editor.is_shared(site)
        && !site.file.is_outside()
        && !editor
            .yaml(&site.file)
            .is_some_and(|root| feeds_other_values(&root, span))
}

/// Whether a YAML alias copies the scalar at `span` into a section that is not a pin, such as
/// `vars`.
fn feeds_other_values(root: &Node, span: &Range<usize>) -> bool {
    let is_pin = |node: &Node| {
        node.as_str().is_some()
            && node
                .site()
                .is_some_and(|site| site.span.as_ref() == Some(span))
    };
    let instances = root
        .get("components")
        .into_iter()
        .flat_map(Node::children)
        .flat_map(Node::children);
    let holders = [root]
        .into_iter()
        .chain(root.get("terraform"))
        .chain(instances);
    holders
        .flat_map(|holder| {
            VALUE_SECTIONS
                .iter()
                .filter_map(|section| holder.get(section))
        })
        .any(|section| section.any(&is_pin))
}
