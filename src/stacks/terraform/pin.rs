//! Edits the version in a module's `source` or `version`, in Terraform or Terragrunt.

use std::ops::Range;
use std::sync::Arc;

use crate::model::address::{escaped, with_version};
use crate::model::secret::Secret;
use crate::model::{Diagnostic, Files, RelPath, Result, Site};
use crate::stacks::Edits;
use crate::stacks::edits::{PinEditor, Syntax};
use crate::stacks::instance::{Obstacle, Pin, PinForm, RemoteModule, Repin};
use crate::syntax::hcl;
use crate::syntax::hcl::Block;
use crate::syntax::hcl::edit::{Entries, line_end};

/// A version inside a quoted HCL string.
#[derive(Clone, Debug, Default)]
pub struct HclPin {
    pub module: RemoteModule,
    /// The position of the version comment after a commit or digest. The range is empty if there is
    /// no comment yet.
    pub comment: Option<Range<usize>>,
    pub obstacle: Option<Obstacle>,
    pub is_in_query: bool,
    /// The start of the version that stands before the site, such as the `v` of `v${local.version}`.
    pub prefix: String,
    /// Whether a Terragrunt unit inherits its `source` from an included file, so that it can
    /// override the source with its own.
    pub is_included: bool,
    /// Whether the evaluated source contains a credential that comes from an expression. An
    /// override must not write that credential out.
    pub has_hidden_secret: bool,
    /// The variable, if the pin is a variable's default that a stage's var file can override.
    pub default_of: Option<StageVariable>,
    /// Other places that hold the same version, and that must be edited together with the pin.
    pub companions: Vec<Site>,
    /// The folder before `//` in a unit's local source, all of which Terragrunt copies.
    pub package: Option<RelPath>,
    pub shared_base: Option<SharedBase>,
}

/// The start of a source, which a unit's included file keeps in a local. An override goes on using that local, so
/// the module's address stays in one place.
#[derive(Clone, Debug)]
pub struct SharedBase {
    /// The label of the `include` block.
    pub include: String,
    pub local: String,
    pub address: Secret,
}

impl SharedBase {
    /// `source` as a template that starts with the local. Adds `expose = true` to the include if it lacks that.
    fn template(
        &self,
        source: &str,
        unit: &Block,
        (file, text): (&RelPath, &str),
        edits: &mut Edits,
    ) -> Option<String> {
        let rest = serde_json::Value::from(source.strip_prefix(self.address.expose())?).to_string();
        let include = unit
            .blocks("include")
            .find(|include| include.label() == self.include && !self.include.is_empty())?;
        match include.attribute("expose") {
            Some(flag) if flag.source() == "true" => {}
            None if text[include.span.clone()].contains('\n') => {
                let edited = Entries {
                    text,
                    span: include.span.clone(),
                    entries: &include.attributes,
                }
                .set("expose", "true", None)?;
                let block =
                    &edited[include.span.start..edited.len() - (text.len() - include.span.end)];
                edits.replace(
                    file,
                    include.span.clone(),
                    block.to_owned(),
                    Syntax::Verbatim,
                );
            }
            _ => return None,
        }
        Some(format!(
            "\"${{include.{}.locals.{}}}{}",
            self.include,
            self.local,
            &rest[1..]
        ))
    }
}

/// A variable, and the var file that gives it its value in one stage.
#[derive(Clone, Debug)]
pub struct StageVariable {
    pub name: String,
    pub file: RelPath,
}

impl StageVariable {
    pub fn set(&self, files: &dyn Files, value: &str, edits: &mut Edits) -> Result<()> {
        let text = files.text(&self.file)?.unwrap_or_default();
        let value = serde_json::Value::from(value);
        let end = line_end(&text);
        let name = &self.name;
        let (at, addition) = match text.find('{') {
            Some(brace) if self.file.name().ends_with(".json") => {
                let comma = if text[brace + 1..].trim_start().starts_with('}') {
                    ""
                } else {
                    ","
                };
                (brace + 1, format!("{end}  \"{name}\": {value}{comma}"))
            }
            _ if text.is_empty() || text.ends_with('\n') => {
                (text.len(), format!("{name} = {value}{end}"))
            }
            _ => (text.len(), format!("{end}{name} = {value}")),
        };
        edits.replace(&self.file, at..at, addition, Syntax::Verbatim);
        Ok(())
    }
}

impl PinForm for HclPin {
    fn can_override(&self, pin: &Pin) -> bool {
        let is_in_include = pin
            .site
            .as_ref()
            .is_some_and(|site| self.is_included && site.file != pin.stack_path);
        self.default_of.is_some() || (is_in_include && !pin.stack_path.name().ends_with(".json"))
    }

    fn edit(&self, pin: &Pin, repin: &Repin<'_>, editor: &mut PinEditor<'_>) -> Result<()> {
        let Some(site) = &pin.site else { return Ok(()) };
        // The default is left alone, because runs that vend does not know about may use it.
        if let Some(variable) = &self.default_of {
            return variable.set(
                editor.files,
                &self.at_site(repin, &self.value(repin)?)?,
                &mut editor.edits,
            );
        }
        if self.can_override(pin) && (site.span.is_none() || editor.is_shared(site)) {
            return self.add_override(repin, &pin.stack_path, editor);
        }
        // Verification reports any other instance that shares the pin, and any pin that could not
        // be written.
        match &site.span {
            Some(span) => self.edit_in_place(repin, &site.file, span, editor),
            None => Ok(()),
        }
    }

    fn overrides_for_whole_stack(&self) -> bool {
        self.default_of.is_some()
    }

    fn obstacle(&self) -> Option<&Obstacle> {
        self.obstacle.as_ref()
    }

    fn remote_module(&self) -> Option<&RemoteModule> {
        Some(&self.module)
    }
}

/// A second place that holds a pin's version.
pub struct Companion(pub Arc<HclPin>);

impl PinForm for Companion {
    fn edit(&self, pin: &Pin, repin: &Repin<'_>, editor: &mut PinEditor<'_>) -> Result<()> {
        let Some(
            site @ Site {
                file,
                span: Some(span),
                ..
            },
        ) = &pin.site
        else {
            return Ok(());
        };
        if editor.is_shared(site) {
            return Diagnostic::error(format!(
                "the version in the `values` of {} also serves units that are not moving",
                repin.instance.id
            ))
            .at(site.location())
            .hint("write it in each stage's stack file")
            .fail();
        }
        editor
            .edits
            .replace(file, span.clone(), self.0.value(repin)?, Syntax::Verbatim);
        Ok(())
    }
}

impl HclPin {
    /// Returns the new text for the pin. A pin that holds a commit or digest today gets the new
    /// version's commit or digest.
    fn value(&self, repin: &Repin<'_>) -> Result<String> {
        let version = &repin.instance.spell(&repin.version);
        let refuse = |reason: &str, hint: &str| {
            Diagnostic::error(format!(
                "cannot pin {} to {version}: {reason}",
                repin.instance.id
            ))
            .or_at(repin.instance.location())
            .hint(hint)
            .fail()
        };

        match (&self.module.revision, &repin.revision) {
            (None, _) if version.is_digest() => refuse(
                "it is pinned by tag",
                "name a tag, or change the source to `?digest=`",
            ),
            (None, _) => Ok(version.to_string()),
            (Some(_), _) if version.is_revision() => Ok(version.to_string()),
            (Some(_), Some(revision)) if self.comment.is_some() => Ok(revision.clone()),
            (Some(_), Some(_)) => refuse("JSON has no comment to hold the tag", "name the commit"),
            (Some(_), None) => refuse(
                "the commit or digest of that tag is not known",
                "run this without `--offline`",
            ),
        }
    }

    /// Strips the fixed prefix from `value`, leaving the text to write at the pin's site.
    fn at_site(&self, repin: &Repin<'_>, value: &str) -> Result<String> {
        let Some(rest) = value.strip_prefix(&self.prefix) else {
            let message = format!(
                "cannot pin {} to {value}: its source puts `{}` before the version",
                repin.instance.id, self.prefix
            );
            return Diagnostic::error(message)
                .or_at(repin.instance.location())
                .hint("move that text from the source into this value")
                .fail();
        };
        Ok(rest.to_owned())
    }

    fn edit_in_place(
        &self,
        repin: &Repin<'_>,
        file: &RelPath,
        span: &Range<usize>,
        editor: &mut PinEditor<'_>,
    ) -> Result<()> {
        let text = editor.files.text(file)?.unwrap_or_default();
        let mut replace = |span, value| editor.edits.replace(file, span, value, Syntax::Verbatim);
        if let Some((old, new)) = repin.folders() {
            let is_whole_name = text[span.clone()] == *old.name();
            replace(
                span.clone(),
                if is_whole_name {
                    new.seen_from(&old.parent()).to_string()
                } else {
                    repin.version.to_string()
                },
            );
            return Ok(());
        }
        let value = self.value(repin)?;
        let needs_comment = value != repin.instance.spell(&repin.version).as_str();
        let value = self.at_site(repin, &value)?;
        replace(
            span.clone(),
            if self.is_in_query {
                escaped(&value, &text[span.clone()])
            } else {
                value
            },
        );
        match self.comment.clone() {
            Some(tag) if !tag.is_empty() => replace(tag, repin.version.to_string()),
            Some(place) if needs_comment => replace(place, format!(" # {}", repin.version)),
            _ => {}
        }
        Ok(())
    }

    /// Gives a Terragrunt unit a source of its own, where it takes one from a file that others
    /// include too.
    fn add_override(
        &self,
        repin: &Repin<'_>,
        stack_path: &RelPath,
        editor: &mut PinEditor<'_>,
    ) -> Result<()> {
        let source = match (&repin.dir, &self.module.source) {
            (Some(dir), _) => {
                let relative = |dir: &RelPath| match dir.seen_from(&stack_path.parent()) {
                    way if way.is_outside() => way.to_string(),
                    way => format!("./{}", way.as_str()),
                };
                match &self.package {
                    Some(package) => format!("{}//{}", relative(package), dir.seen_from(package)),
                    None => relative(dir),
                }
            }
            (None, Some(source)) if !self.has_hidden_secret => {
                with_version(source.expose(), &self.value(repin)?)
            }
            (None, _) => {
                let message = format!(
                    "{} shares its source with other units, and that cannot be written out to \
                     give it its own",
                    repin.instance.id
                );
                return Diagnostic::error(message)
                    .or_at(repin.instance.location())
                    .hint(format!(
                        "give {stack_path} a `terraform` block with its own `source`"
                    ))
                    .fail();
            }
        };
        let text = editor.files.text(stack_path)?.unwrap_or_default();
        let end = line_end(&text);
        let comment = if self.module.revision.is_some() {
            format!(" # {}", repin.version)
        } else {
            String::new()
        };
        let file = hcl::parse(stack_path, &text)?;
        let base = self.shared_base.as_ref().filter(|_| repin.dir.is_none());
        let template = base
            .and_then(|base| base.template(&source, &file, (stack_path, &text), &mut editor.edits));
        let line = format!(
            "{end}  source = {}{comment}",
            template.unwrap_or_else(|| serde_json::Value::from(source).to_string())
        );
        let block = file.blocks("terraform").next();
        let opening = block
            .and_then(|block| Some(block.span.start + text[block.span.clone()].find('{')? + 1));
        // A block on one line has room for only one attribute.
        if let Some((block, at)) = block.zip(opening)
            && !text[block.span.clone()].contains('\n')
        {
            let own = text[at..block.span.end - 1].trim();
            let rest = if own.is_empty() {
                String::new()
            } else {
                format!("{end}  {own}")
            };
            editor.edits.replace(
                stack_path,
                at..block.span.end - 1,
                format!("{line}{rest}{end}"),
                Syntax::Verbatim,
            );
            return Ok(());
        }
        let (at, addition) = match opening {
            Some(at) if text[at..].starts_with(end) => (at, line),
            Some(at) => (at, line + end),
            None if text.ends_with('\n') => {
                (text.len(), format!("{end}terraform {{{line}{end}}}{end}"))
            }
            None => (text.len(), format!("{end}{end}terraform {{{line}{end}}}")),
        };
        editor
            .edits
            .replace(stack_path, at..at, addition, Syntax::Verbatim);
        Ok(())
    }
}
