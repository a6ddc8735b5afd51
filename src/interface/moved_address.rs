//! What one `moved` block says.

use serde::Serialize;

use crate::syntax::hcl::Block;

/// A resource's old address and its new one.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct MovedAddress {
    pub from: String,
    pub to: String,
}

impl MovedAddress {
    pub fn of_block(block: &Block) -> Option<Self> {
        let address = |name| {
            block
                .attribute(name)
                .map(|value| value.text().unwrap_or(value.source()).trim().to_owned())
        };
        Some(Self {
            from: address("from")?,
            to: address("to")?,
        })
    }

    pub fn reversed(&self) -> Self {
        Self {
            from: self.to.clone(),
            to: self.from.clone(),
        }
    }

    pub fn prefixed(&self, prefix: &str) -> Self {
        Self {
            from: format!("{prefix}{}", self.from),
            to: format!("{prefix}{}", self.to),
        }
    }

    /// Whether either address lies inside a call such as `module.vpc`. A block that renames the call itself does not.
    pub fn reaches_into(&self, call: &str) -> bool {
        [&self.from, &self.to]
            .iter()
            .filter_map(|address| address.strip_prefix(call))
            .any(|rest| rest.starts_with('.') || (rest.starts_with('[') && rest.contains("].")))
    }

    /// Returns the instance of `call` that both addresses lie in, such as `module.vpc["a"].`, if there is one.
    pub fn prefix_within(&self, call: &str) -> Option<&str> {
        let rest = self.from.strip_prefix(call)?;
        let key = if rest.starts_with('.') {
            0
        } else {
            rest.strip_prefix('[')?.find("].")? + 2
        };
        let prefix = &self.from[..=call.len() + key];
        self.to.starts_with(prefix).then_some(prefix)
    }

    /// Returns the same block for a call with another name.
    pub fn for_other_call(&self, call: &str, other: &str) -> Self {
        let renamed = |address: &String| {
            address
                .strip_prefix(call)
                .filter(|rest| rest.starts_with(['.', '[']))
                .map_or(address.clone(), |rest| format!("{other}{rest}"))
        };
        Self {
            from: renamed(&self.from),
            to: renamed(&self.to),
        }
    }

    /// Whether Terraform reads the block as moving one instance, as in `a -> a[0]`, and not a whole resource or call.
    pub fn moves_one_instance(&self) -> bool {
        self.from.ends_with(']') || self.to.ends_with(']')
    }

    pub fn has_key(&self) -> bool {
        self.from.contains('[') || self.to.contains('[')
    }

    pub fn to_block(&self) -> String {
        format!(
            "moved {{\n  from = {}\n  to   = {}\n}}\n",
            self.from, self.to
        )
    }
}

impl std::fmt::Display for MovedAddress {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} to {}", self.from, self.to)
    }
}
