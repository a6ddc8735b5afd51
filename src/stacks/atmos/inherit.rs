//! Finds the base components that an Atmos instance inherits from, from lowest precedence to
//! highest.

use crate::model::text::did_you_mean;
use crate::model::{Files, RelPath, Result};
use crate::syntax::yaml::Node;

const MAX_BASES: usize = 1000;

/// An instance's bases, each with its name.
pub struct InheritedBases<'a> {
    pub bases: Vec<(&'a str, &'a Node)>,
    /// The first base reached through the legacy `component:` key.
    pub legacy_root: Option<&'a str>,
}

/// Looks bases up among the instances of one stack and type.
pub struct Ancestry<'a, 'f> {
    pub siblings: &'a Node,
    pub files: &'f dyn Files,
    pub component_base: &'f dyn Fn() -> RelPath,
}

impl<'a> Ancestry<'a, '_> {
    pub fn of(&self, name: &'a str, own: &'a Node) -> Result<InheritedBases<'a>> {
        let mut found = Vec::new();
        let mut trail = vec![name];
        self.follow_legacy(own, &mut trail, &mut found)?;
        let legacy_root = found.first().map(|(name, _)| *name);
        self.follow_inherits(own, &mut trail, &mut found)?;
        Ok(InheritedBases {
            bases: found,
            legacy_root,
        })
    }

    fn follow_legacy(
        &self,
        node: &'a Node,
        trail: &mut Vec<&'a str>,
        found: &mut Vec<(&'a str, &'a Node)>,
    ) -> Result<()> {
        let Some(reference) = node.at(&["component"]) else {
            return Ok(());
        };
        let name = reference.text("`component`")?;
        let is_only_folder = self.siblings.get(name).is_none()
            && self.files.is_dir(&(self.component_base)().join(name));
        if is_only_folder || trail.last() == Some(&name) {
            Ok(())
        } else {
            self.add(reference, trail, found)
        }
    }

    fn follow_inherits(
        &self,
        node: &'a Node,
        trail: &mut Vec<&'a str>,
        found: &mut Vec<(&'a str, &'a Node)>,
    ) -> Result<()> {
        let Some(metadata) = node.get("metadata") else {
            return Ok(());
        };
        for reference in metadata.list("inherits")? {
            self.add(reference, trail, found)?;
        }
        Ok(())
    }

    fn add(
        &self,
        reference: &'a Node,
        trail: &mut Vec<&'a str>,
        found: &mut Vec<(&'a str, &'a Node)>,
    ) -> Result<()> {
        let name = reference.text("a base component")?;
        // Atmos ignores an instance that lists itself as a base.
        if trail.last() == Some(&name) {
            return Ok(());
        }
        let Some(base) = self.siblings.get(name) else {
            return reference
                .error(format!(
                    "`{}` inherits from `{name}`, which this stack does not define",
                    trail[trail.len() - 1]
                ))
                .hints(did_you_mean(
                    name,
                    self.siblings.entries().map(|(name, _)| &**name),
                ))
                .hint("import the file that defines it, or correct the name")
                .fail();
        };
        if found.len() + trail.len() > MAX_BASES {
            return reference
                .error(format!(
                    "`{}` inherits from more than the limit of {MAX_BASES} bases",
                    trail[0]
                ))
                .hint("inherit from each base fewer times")
                .fail();
        }
        if trail.contains(&name) {
            return reference
                .error(format!(
                    "inheritance does not end: {} -> {name}",
                    trail.join(" -> ")
                ))
                .hint("remove one of these bases")
                .fail();
        }
        trail.push(name);
        if base.str_at(&["metadata", "type"]) != Some("abstract") {
            self.follow_legacy(base, trail, found)?;
        }
        self.follow_inherits(base, trail, found)?;
        trail.pop();
        found.push((name, base));
        Ok(())
    }
}
