//! Whether Terraform would accept a caller's inputs on the version that it moves to.

use crate::interface::Surface;
use crate::model::{Diagnostic, Result, Severity, Version};
use crate::stacks::Instance;
use crate::stacks::caller::Caller;
use crate::syntax::glob::{Glob, any_match};

/// A move of one instance, as far as its inputs go.
pub struct InputCheck<'a> {
    pub instance: &'a Instance,
    pub version: &'a Version,
    pub old: &'a Surface,
    pub new: &'a Surface,
    /// Globs of the inputs that the pipeline supplies.
    pub supplied: &'a [String],
}

impl InputCheck<'_> {
    /// Each problem that the move makes worse, with the name of its input. An input that the old version already
    /// required, and that the stack did not set, must come from somewhere that vend does not see.
    pub fn problems(&self, before: &Caller, now: &Caller) -> Result<Vec<(String, Diagnostic)>> {
        let supplied = Glob::all(self.supplied)?;
        let lacks = |surface: &Surface, caller: &Caller, name: &String| {
            let is_supplied = !caller.is_module()
                && (surface.preset.contains(name) || any_match(&supplied, name));
            surface
                .inputs
                .get(name)
                .is_some_and(|input| input.default.is_none())
                && !caller.inputs.contains_key(name)
                && !is_supplied
        };
        let lacking = self
            .new
            .inputs
            .keys()
            .filter(|name| lacks(self.new, now, name) && !lacks(self.old, before, name));
        let mut problems: Vec<_> = lacking
            .map(|name| (name.clone(), self.lacking(now, name)))
            .collect();
        for (name, argument) in now
            .inputs
            .iter()
            .filter(|(name, _)| !self.new.inputs.contains_key(*name))
        {
            if self.old.inputs.contains_key(name)
                || (now.is_module() && !before.inputs.contains_key(name))
            {
                let message = format!(
                    "{} sets the input `{name}`, which {} does not have",
                    self.instance.id,
                    self.what()
                );
                let (severity, hint) = if now.is_module() {
                    (
                        Severity::Error,
                        "remove or rename the argument, in the same change as the pin",
                    )
                } else {
                    (
                        Severity::Warning,
                        "Terraform ignores that value, so check whether another input has taken its place",
                    )
                };
                problems.push((
                    name.clone(),
                    Diagnostic::new(severity, message)
                        .or_at(argument.location.clone())
                        .hint(hint),
                ));
            }
        }
        Ok(problems)
    }

    /// The problem that a caller does not set an input which it must set.
    pub fn lacking(&self, caller: &Caller, name: &str) -> Diagnostic {
        let (id, what) = (&self.instance.id, self.what());
        let problem = Diagnostic::error(format!(
            "{what} needs the input `{name}`, which {id} does not set"
        ))
        .at(&caller.file);
        let problem = problem.hint(format!(
            "set `{name}` {}, in the same change as the pin",
            caller.place()
        ));
        if caller.is_module() {
            return problem;
        }
        let problem = problem.hint(
            "if your pipeline supplies the input, list it under `supplied_inputs` in vend.yaml",
        );
        if caller.is_complete {
            problem
        } else {
            problem
                .with_severity(Severity::Warning)
                .detail("the stack has more inputs than vend can work out, so it may set this one")
        }
    }

    fn what(&self) -> String {
        format!(
            "{} {}",
            self.instance.component.clone().unwrap_or_default(),
            self.version
        )
    }
}
