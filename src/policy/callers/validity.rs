//! Decides whether Terraform would accept a caller on the version that the caller moves to.

use crate::interface::MovedAddress;
use crate::interface::Surface;
use crate::interface::change::unkeyed;
use crate::model::text::list;
use crate::model::{Diagnostic, Result, Severity, Version};
use crate::stacks::Instance;
use crate::stacks::caller::{Caller, CallerForm};
use crate::syntax::glob::{Glob, any_match};

/// Two inputs often share one of these values by chance, so that is no sign of a rename.
const COMMON_VALUES: [&str; 8] = ["", "true", "false", "null", "0", "1", "[]", "{}"];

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
            // A shared file keeps the old name for the stacks that have not moved, which does no harm.
            let is_leftover = !now.is_module()
                && !argument.is_own
                && !COMMON_VALUES.contains(&argument.value.trim_matches('"'))
                && self.is_renamed(name, before, now);
            if (self.old.inputs.contains_key(name) && !is_leftover)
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
                        "Terraform ignores that value, so check whether another input has taken \
                         its place; a shared file must keep the input for stacks that have not moved",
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
        problems.extend(
            now.moves
                .iter()
                .filter_map(|(block, file)| self.moved_away(block, file)),
        );
        problems.extend(self.lost_outputs(now));
        Ok(problems)
    }

    /// Reports each output that the root reads, and that only the old version has.
    fn lost_outputs(&self, caller: &Caller) -> Vec<(String, Diagnostic)> {
        let CallerForm::Module {
            name,
            needed_outputs,
            ..
        } = &caller.form
        else {
            return Vec::new();
        };
        let is_lost = |output| {
            self.old.outputs.contains_key(output) && !self.new.outputs.contains_key(output)
        };
        let added = self.new.outputs.keys();
        let added = list(added.filter(|output| !self.old.outputs.contains_key(*output)));
        let lost = needed_outputs.iter().filter(|(output, _)| is_lost(*output));
        lost.map(|(output, place)| {
            let (id, what) = (&self.instance.id, self.what());
            let problem = Diagnostic::error(format!(
                "{} reads the output `{output}` of module `{name}`, which {what} does not have",
                id.stack
            ))
            .at(place.clone())
            .details((!added.is_empty()).then(|| format!("only {what} has these outputs: {added}")))
            .hint("change or remove each use of that output, in the same change as the pin");
            (format!("module.{name}.{output}"), problem)
        })
        .collect()
    }

    /// Terraform rejects a `moved` block that leads away from a resource which the code declares. A block that someone
    /// wrote for a rollback does so on the next move up.
    fn moved_away(&self, block: &MovedAddress, file: &str) -> Option<(String, Diagnostic)> {
        let from = unkeyed(&block.from);
        let prefix = self
            .instance
            .module_address()
            .map(|call| format!("{call}."))
            .unwrap_or_default();
        let inner = from
            .strip_prefix(&prefix)
            .filter(|_| from != unkeyed(&block.to))?;
        (self.new.resources.contains_key(inner)
            && !self.old.resources.contains_key(inner)
            && !block.from.ends_with(']'))
        .then(|| {
            let problem = Diagnostic::error(format!(
                "a `moved` block of {} leads away from {}, which {} declares",
                self.instance.id,
                block.from,
                self.what()
            ));
            (
                block.from.clone(),
                problem
                    .at(&self.instance.stack_path().join(file))
                    .hint("remove that block, in the same change as the pin"),
            )
        })
    }

    fn is_dropped(&self, name: &str) -> bool {
        self.old.inputs.contains_key(name) && !self.new.inputs.contains_key(name)
    }

    fn is_new(&self, name: &str) -> bool {
        !self.old.inputs.contains_key(name) && self.new.inputs.contains_key(name)
    }

    /// Whether a new input has taken over the value of the dropped input `name`. Each new input can
    /// take over from only one dropped input.
    fn is_renamed(&self, name: &str, before: &Caller, now: &Caller) -> bool {
        let Some(value) = before.value_of(name) else {
            return false;
        };
        let count = |caller: &Caller, counts: &dyn Fn(&str) -> bool| {
            let inputs = caller.inputs.iter();
            inputs
                .filter(|(name, argument)| argument.value == *value && counts(name))
                .count()
        };
        count(now, &|name| self.is_new(name)) >= count(before, &|name| self.is_dropped(name))
    }

    /// The problem that a stack drops an input on its way up without setting the input that may have replaced it.
    /// `earlier` is a stack of an earlier stage that has the new version, with its caller.
    pub fn lost_value(
        &self,
        (before, now): (&Caller, &Caller),
        (earlier, theirs): (&Instance, &Caller),
    ) -> Option<Diagnostic> {
        let dropped = list(
            before
                .inputs
                .keys()
                .filter(|name| self.is_dropped(name) && !self.is_renamed(name, before, now)),
        );
        let unset = list(
            theirs
                .inputs
                .keys()
                .filter(|name| self.is_new(name) && !now.inputs.contains_key(*name)),
        );
        (!dropped.is_empty() && !unset.is_empty()).then(|| {
            Diagnostic::warning(format!(
                "{} loses its value for {dropped} with {}, and does not set the new {unset} as {} \
                 does",
                self.instance.id,
                self.what(),
                earlier.id.stack
            ))
            .at(&now.file)
            .hint("if the new input replaces the old one, set it, or this stack gets its default")
        })
    }

    /// The problem that a change renames an input for a stack that stays on the old version, as in a shared file.
    pub fn renamed_too_early(&self, before: &Caller, now: &Caller) -> Option<Diagnostic> {
        let is_lost = |name: &&String| self.is_dropped(name) && !now.inputs.contains_key(*name);
        let lost = before.inputs.keys().find(is_lost)?;
        let is_early = |name: &String| self.is_new(name) && !before.inputs.contains_key(name);
        let (early, argument) = now.inputs.iter().find(|(name, _)| is_early(name))?;
        let message = format!(
            "{} stays on its version, which reads the input `{lost}`, and this change gives the \
             stack `{early}` of {} instead",
            self.instance.id,
            self.what()
        );
        Some(
            Diagnostic::error(message)
                .or_at(argument.location.clone())
                .hint(format!(
                    "keep `{lost}` until every stack that reads this file has moved"
                )),
        )
    }

    /// The problem that a shared file stops setting an input which only the new version has dropped,
    /// while this stack stays on the old version.
    pub fn removed_too_early(&self, before: &Caller, now: &Caller) -> Option<Diagnostic> {
        let (lost, _) = before.inputs.iter().find(|(name, argument)| {
            !argument.is_own && self.is_dropped(name) && !now.inputs.contains_key(*name)
        })?;
        let message = format!(
            "{} stays on its version, which reads the input `{lost}`, and this change takes that \
             input away",
            self.instance.id
        );
        Some(Diagnostic::warning(message).at(&now.file).hint(format!(
            "keep `{lost}` in the shared file until every stack has {}, or read this stack's plan",
            self.what()
        )))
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
