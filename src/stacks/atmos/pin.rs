//! The three places where Atmos takes a version from.

use std::ops::Range;
use std::sync::{Arc, LazyLock};

use super::scope::Scope;
use crate::model::address::{query_value, with_query};
use crate::model::secret::Secret;
use crate::model::{Diagnostic, Result, Site, Source, Version};
use crate::stacks::edits::{PinEditor, Syntax};
use crate::stacks::instance::{Code, Instance, Pin, PinForm, Repin};
use crate::syntax::yaml::Node;

/// Where an alias of a pin would change what a run is given.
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
#[derive(Clone, PartialEq, Eq)]
pub enum AtmosPin {
    MetadataComponent,
    SourceVersion,
    /// The `?ref=` in `source` or, with `in_map`, in `source.uri`.
    SourceRef {
        uri: Secret,
        in_map: bool,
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
        let uri = scope.text(node).text;
        let address = Source::parse(uri.split('?').next()?)
            .map(|source| source.to_string())
            .unwrap_or_default();
        let version = source.at(&["version"]);
        let has_own_ref = query_value(&uri, "ref").is_some()
            && !(version.is_some() && node.as_str()?.contains(".version"));
        if has_own_ref {
            let form = AtmosPin::SourceRef {
                uri: Secret::new(node.as_str()?),
                in_map,
            };
            return Some(Self {
                form,
                node: node.clone(),
                address,
            });
        }
        Some(Self {
            form: AtmosPin::SourceVersion,
            node: version?.clone(),
            address,
        })
    }

    /// The version in the pin's evaluated text.
    pub fn version(&self, text: &str) -> Version {
        match (&self.form, query_value(text, "ref")) {
            (AtmosPin::SourceRef { .. }, Some(span)) => Version::new(&text[span]),
            _ => Version::new(text),
        }
    }
}

impl AtmosPin {
    /// Nearly every instance has the first form, so they all share one value.
    pub fn shared(self) -> Arc<Self> {
        static USUAL: LazyLock<Arc<AtmosPin>> =
            LazyLock::new(|| Arc::new(AtmosPin::MetadataComponent));
        if self == Self::MetadataComponent {
            USUAL.clone()
        } else {
            Arc::new(self)
        }
    }

    /// The keys below the instance that hold the pin, and their new value.
    fn setting(&self, repin: &Repin<'_>) -> (&'static [&'static str], String) {
        match (self, &repin.instance.code, &repin.dir) {
            (Self::SourceRef { uri, in_map }, ..) => {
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
        let folder = if *self == Self::MetadataComponent {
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
                if site.file == pin.home
                    && editor
                        .yaml(&pin.home)
                        .is_none_or(|root| root.at(&path).is_some()) =>
            {
                let key = keys[keys.len() - 1];
                editor
                    .refusals
                    .push(self.computed(repin.instance, site, key, &value));
            }
            _ => editor.edits.set(&pin.home, &path, value),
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

/// Whether an alias carries the scalar at `span` into a section that is no pin, such as `vars`.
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
