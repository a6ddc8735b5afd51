//! The splices that move a pin in HCL.

use std::ops::Range;

use crate::model::instance::{HclPin, Site};
use crate::model::{Diagnostic, Files, RelPath, Result};
use crate::stacks::edit::{Repin, with_query};
use crate::syntax::hcl;

pub type Splice = (Range<usize>, String);

/// The text that the pin is to hold: a commit or digest where it holds one now.
fn value(repin: &Repin<'_>, pin: &HclPin) -> Result<String> {
    let version = repin.version.as_str();
    let is_digest = version.starts_with("sha256:");
    let refuse = |reason: &str, hint: &str| {
        Diagnostic::error(format!(
            "cannot pin {} to {version}: {reason}",
            repin.instance.id
        ))
        .or_at(repin.instance.location())
        .hint(hint)
        .fail()
    };
    match (&pin.revision, &repin.revision) {
        (None, _) if is_digest => refuse(
            "it is pinned by tag",
            "name a tag, or change the source to `?digest=`",
        ),
        (None, _) => Ok(version.to_owned()),
        (Some(_), _)
            if is_digest
                || (crate::model::version::is_commit_like(version)
                    && repin.version.number().is_none()) =>
        {
            Ok(version.to_owned())
        }
        (Some(_), Some(revision)) if pin.comment.is_some() => Ok(revision.clone()),
        (Some(_), Some(_)) => refuse("JSON has no comment to hold the tag", "name the commit"),
        (Some(_), None) => refuse(
            "the commit or digest of that tag is not known",
            "run this without `--offline`",
        ),
    }
}

pub fn in_place(
    files: &dyn Files,
    repin: &Repin<'_>,
    pin: &HclPin,
    site: &Site,
    span: &Range<usize>,
) -> Result<Vec<Splice>> {
    let text = files.text(&site.file)?.unwrap_or_default();
    if let Some((old, new)) = repin.instance.dir().zip(repin.dir.as_ref()) {
        let at = text[span.clone()]
            .rfind(old.name())
            .map(|at| span.start + at);
        return Ok(at
            .map(|at| {
                (
                    at..at + old.name().len(),
                    new.seen_from(&old.parent()).to_string(),
                )
            })
            .into_iter()
            .collect());
    }
    let value = value(repin, pin)?;
    let comment = pin
        .comment
        .clone()
        .filter(|comment| !comment.is_empty() || value != repin.version.as_str());
    let comment = comment.map(|comment| {
        (
            comment.clone(),
            if comment.is_empty() {
                format!(" # {}", repin.version)
            } else {
                repin.version.to_string()
            },
        )
    });
    Ok(std::iter::once((span.clone(), value))
        .chain(comment)
        .collect())
}

/// Gives a Terragrunt unit a source of its own, where it takes one from a file that others include
/// too.
pub fn overriding(
    files: &dyn Files,
    repin: &Repin<'_>,
    pin: &HclPin,
    home: &RelPath,
) -> Result<Splice> {
    let source = match (&repin.dir, &pin.source) {
        (Some(dir), _) => format!("./{}", dir.seen_from(&home.parent())).replace("./../", "../"),
        (None, Some(source)) => ["ref", "version", "tag", "digest"].iter().try_fold(
            source.expose().to_owned(),
            |source, key| {
                Ok::<_, crate::model::Error>(with_query(&source, key, &value(repin, pin)?))
            },
        )?,
        (None, None) => {
            let message = format!(
                "{} shares its source with other units, and that cannot be evaluated to give it \
                 its own",
                repin.instance.id
            );
            return Diagnostic::error(message)
                .or_at(repin.instance.location())
                .hint(format!(
                    "give {home} a `terraform` block with its own `source`"
                ))
                .fail();
        }
    };
    let text = files.text(home)?.unwrap_or_default();
    let end = if text.contains("\r\n") { "\r\n" } else { "\n" };
    let comment = if pin.revision.is_some() {
        format!(" # {}", repin.version)
    } else {
        String::new()
    };
    let line = format!(
        "{end}  source = {}{comment}",
        serde_json::Value::from(source)
    );
    let opening = hcl::parse(home, &text)?
        .blocks("terraform")
        .find_map(|block| Some(block.span.start + text[block.span.clone()].find('{')? + 1));
    Ok(match opening {
        Some(at) => (
            at..at,
            if text[at..].starts_with(end) {
                line
            } else {
                line + end
            },
        ),
        None if text.ends_with('\n') => (
            text.len()..text.len(),
            format!("{end}terraform {{{line}{end}}}{end}"),
        ),
        None => (
            text.len()..text.len(),
            format!("{end}{end}terraform {{{line}{end}}}"),
        ),
    })
}
