//! What a stack says around a pin: the inputs that it gives the module, and its `moved` blocks for that call.
//!
//! Each tool reads its own form of a caller. Module arguments, Atmos `vars` and Terragrunt `inputs` all become a
//! [`Caller`], so the rules about inputs are written once.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::Instance;
use crate::interface::MovedAddress;
use crate::model::{InstanceId, Location, RelPath};
use crate::syntax::yaml::Node;

/// The callers that could be read, by their instance.
pub type Callers = BTreeMap<InstanceId, Caller>;

#[derive(Clone)]
pub struct Caller {
    pub inputs: BTreeMap<String, Argument>,
    /// Whether all inputs are known. This is false if the caller may set more, such as through a
    /// `merge` with a dependency's outputs.
    pub is_complete: bool,
    /// The stack's own file, in which an input is written or overridden.
    pub file: RelPath,
    pub form: CallerForm,
    /// The root's `moved` blocks that concern this call, each with the name of its file.
    pub moves: BTreeMap<MovedAddress, String>,
    /// What the arguments of a `module` block can refer to, such as `var.region` and `aws_vpc.main`.
    pub objects: Arc<BTreeSet<String>>,
}

#[derive(Clone, PartialEq)]
pub enum CallerForm {
    /// A `module` block, whose undeclared arguments Terraform rejects.
    Module {
        name: String,
        /// The index of each copy of the call, such as `[0]`. A call without `count` or `for_each`
        /// has one empty key. The value is `None` if the keys cannot be evaluated.
        keys: Option<Vec<String>>,
        /// The module's outputs that the root cannot do without, each with its first use.
        needed_outputs: BTreeMap<String, Location>,
    },
    TerragruntUnit,
    /// The keys that lead from the top of the stack file to the instance's `vars`.
    Atmos([String; 4]),
}

/// The value that a caller gives one input.
#[derive(Clone)]
pub struct Argument {
    /// The expression with its whitespace normalised, so that formatting does not count as a
    /// change.
    pub expression: String,
    /// The value of the expression in this stack, or the expression itself if it cannot be
    /// evaluated.
    pub value: String,
    pub location: Option<Location>,
    /// Whether the argument is written in the caller's own file, and not inherited.
    pub is_own: bool,
    pub(super) spelling: Spelling,
}

/// How to write an argument into the caller's own file.
#[derive(Clone)]
pub(super) enum Spelling {
    Hcl {
        text: String,
        follows: Option<String>,
    },
    Yaml(Node),
    /// An inherited expression that would mean something else in another file.
    Impossible,
}

/// Returns the names of the inputs that each of `some` instances sets. Instances whose inputs are
/// not fully known are left out.
pub fn inputs_set(callers: &Callers, some: &[&Instance]) -> BTreeMap<InstanceId, BTreeSet<String>> {
    let own = some
        .iter()
        .filter_map(|instance| callers.get_key_value(&instance.id));
    own.filter(|(_, caller)| caller.is_complete)
        .map(|(id, caller)| (id.clone(), caller.inputs.keys().cloned().collect()))
        .collect()
}

impl Argument {
    pub fn is_like(&self, other: &Self) -> bool {
        self.expression == other.expression && self.value == other.value
    }
}

impl Caller {
    pub fn is_module(&self) -> bool {
        matches!(self.form, CallerForm::Module { .. })
    }

    pub fn value_of(&self, input: &str) -> Option<&String> {
        self.inputs.get(input).map(|argument| &argument.value)
    }

    /// Describes, for a message, where a person should write an input.
    pub fn place(&self) -> String {
        match &self.form {
            CallerForm::Module { name, .. } => format!("in `module \"{name}\"` of {}", self.file),
            CallerForm::TerragruntUnit => format!("under `inputs` in {}", self.file),
            CallerForm::Atmos(keys) => format!("under `{}` in {}", keys.join("."), self.file),
        }
    }
}
