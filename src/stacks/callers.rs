//! The inputs that instances set, which tell whom a change of a module's interface touches.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::OnceLock;

use super::{Inputs, Instance, TOOLS};
use crate::model::{InstanceId, Result};

/// The names of the inputs that each instance sets, where those can be told.
pub type InputsSet = BTreeMap<InstanceId, BTreeSet<String>>;

/// Some instances, whose stacks are read again at most once, however often they are asked about.
pub struct CallerInputs<'a> {
    inputs: Inputs<'a>,
    instances: Vec<&'a Instance>,
    known: OnceLock<Result<InputsSet>>,
}

impl<'a> CallerInputs<'a> {
    pub fn new(inputs: Inputs<'a>, instances: Vec<&'a Instance>) -> Self {
        Self {
            inputs,
            instances,
            known: OnceLock::new(),
        }
    }

    pub fn inputs_set_by(&self, some: &[&Instance]) -> Result<InputsSet> {
        let all = self
            .known
            .get_or_init(|| self.read())
            .as_ref()
            .map_err(Clone::clone)?;
        let own = some
            .iter()
            .filter_map(|instance| all.get_key_value(&instance.id));
        Ok(own.map(|(id, names)| (id.clone(), names.clone())).collect())
    }

    fn read(&self) -> Result<InputsSet> {
        let mut set = InputsSet::new();
        for tool in TOOLS {
            let mut own = self.instances.clone();
            own.retain(|instance| instance.is_run_by(*tool));
            set.extend(tool.inputs_set(self.inputs, &own)?);
        }
        Ok(set)
    }
}
