//! A pin that takes its version from one value: a variable, a setting, a local or the version
//! tracker.

use std::sync::Arc;

use super::pin::AtmosPin;
use super::scope::Scope;
use super::tracks;
use crate::model::{Diagnostic, Result, Site};
use crate::stacks::edits::{PinEditor, Syntax};
use crate::stacks::instance::{Pin, PinForm, RemoteModule};
use crate::stacks::{Obstacle, ObstacleKind, Repin};
use crate::syntax::template::{self, Template};
use crate::syntax::yaml::Node;

/// How many values a version may pass through.
const MAX_HOPS: usize = 10;

/// The value that a pin takes its version from.
pub struct ValuePin {
    pub site: Site,
    /// The path of the value below an instance, if an instance can override it.
    keys: Option<Vec<String>>,
    /// Whether the value holds the whole folder, and not just the version.
    is_folder: bool,
    tracked: Option<tracks::TrackerEntry>,
    /// The pin whose template refers to this value. `outer_site` is where that pin is written.
    outer: Arc<AtmosPin>,
    outer_site: Option<Site>,
    obstacle: Option<Obstacle>,
}

impl ValuePin {
    /// Follows a pin's template to the literal value that it reads. `pin` evaluates to `whole`,
    /// which contains `version`. Returns `None` unless a single literal equals one of those two.
    pub fn find(
        scope: &Scope<'_>,
        pin: &Node,
        outer: &Arc<AtmosPin>,
        whole: &str,
        version: &str,
    ) -> Option<Self> {
        let mut node = pin.origin().clone();
        let mut keys = None;
        let mut tracked = None;
        for _ in 0..MAX_HOPS {
            let text = node.as_str()?.to_owned();
            if node.tag() == Some("!version") {
                tracked = scope.tracked(&text);
            } else if template::has_actions(&text) {
                let template = Template::parse(&text).ok()?;
                let mut values = template
                    .fields()
                    .filter(|chain| gives(scope, chain, whole, version));
                let (Some(chain), None) = (values.next(), values.next()) else {
                    return None;
                };
                if let ["version", name] = chain.as_slice() {
                    tracked = scope.tracked(name);
                } else {
                    node = scope.get(&chain)?.origin().clone();
                    keys = Some(chain.iter().map(|key| (*key).to_owned()).collect());
                    continue;
                }
            }
            break;
        }
        let node = tracked.as_ref().map_or(&node, |entry| &entry.locked);
        let is_folder = matches!(**outer, AtmosPin::MetadataComponent)
            && node.as_str() == Some(whole)
            && whole != version;
        let site = node
            .site()
            .filter(|site| site.span.is_some() && !site.file.is_outside())?;
        if node.is(pin) || (node.as_str() != Some(version) && !is_folder) {
            return None;
        }
        let obstacle = tracked
            .as_ref()
            .is_some_and(|entry| entry.has_digest)
            .then(|| Obstacle {
                kind: ObstacleKind::Computed,
                written: None,
                diagnostic: Diagnostic::error(
                    "the version tracker locks this version with a digest",
                )
                .at(site.location())
                .hint(
                    "move it with `atmos version track`; `vend check --base` still holds it to \
                     lockstep",
                ),
            });
        let outer_site = pin.site().map(|site| Site { span: None, ..site });
        Some(Self {
            site,
            keys,
            is_folder,
            tracked,
            outer: outer.clone(),
            outer_site,
            obstacle,
        })
    }
}

fn gives(scope: &Scope<'_>, chain: &[&str], whole: &str, version: &str) -> bool {
    match chain {
        ["version", _] => true,
        ["vars" | "settings" | "locals", ..] => scope
            .get(chain)
            .is_some_and(|node| [whole, version].contains(&scope.text(&node).text.as_str())),
        _ => false,
    }
}

impl PinForm for ValuePin {
    fn edit(&self, pin: &Pin, repin: &Repin<'_>, editor: &mut PinEditor<'_>) -> Result<()> {
        let value = if self.is_folder {
            self.outer.setting(repin).1
        } else {
            repin.version.to_string()
        };

        match (&self.site.span, &self.keys) {
            (Some(span), _) if !editor.is_shared(&self.site) || self.tracked.is_some() => {
                if let Some(entry) = &self.tracked {
                    entry.desire(&value, &mut editor.edits);
                }
                editor
                    .edits
                    .replace(&self.site.file, span.clone(), value, Syntax::YamlScalar);
            }
            (_, Some(keys)) => {
                editor
                    .new_pins
                    .push(pin.replaced(repin.instance, keys, value));
            }
            _ => self.outer.edit(
                &Pin {
                    site: self.outer_site.clone(),
                    ..pin.clone()
                },
                repin,
                editor,
            )?,
        }
        Ok(())
    }

    fn can_override(&self, pin: &Pin) -> bool {
        let is_written_elsewhere = self
            .outer_site
            .as_ref()
            .is_some_and(|site| site.file != pin.stack_path);
        self.tracked.is_none() && (self.keys.is_some() || is_written_elsewhere)
    }

    fn obstacle(&self) -> Option<&Obstacle> {
        self.obstacle.as_ref()
    }

    fn remote_module(&self) -> Option<&RemoteModule> {
        self.outer.remote_module()
    }
}
