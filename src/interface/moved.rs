//! Pairs a plan's deletes with its creates, to find the resources that only changed their address.

use serde::Serialize;
use serde_json::Value;

use super::MovedAddress;
use super::plan::{Plan, Resource};

/// A deleted resource that could have become any of several created resources.
#[derive(Serialize)]
pub struct Open {
    pub from: String,
    pub candidates: Vec<String>,
}

/// What became of each delete in a plan.
#[derive(Default, Serialize)]
pub struct Pairing {
    pub moved: Vec<MovedAddress>,
    /// The deleted resources that match several created resources, or that match one whose
    /// attributes differ.
    pub ambiguous: Vec<Open>,
    /// The deleted resources for which no created resource of the same type is left.
    pub deleted: Vec<String>,
}

/// Whether a planned value agrees with the old value, as far as the planned value is known. An
/// empty planned value agrees with anything, since providers fill such values in.
fn agrees(before: &Value, after: &Value, unknown: &Value) -> bool {
    match (before, after) {
        _ if *unknown == Value::Bool(true) || after.is_null() => true,
        (_, Value::Object(fields)) => fields
            .iter()
            .all(|(key, value)| agrees(&before[key], value, &unknown[key])),
        (Value::Array(old), Value::Array(new)) => {
            new.is_empty()
                || (old.len() == new.len()
                    && (0..new.len()).all(|at| agrees(&old[at], &new[at], &unknown[at])))
        }
        (Value::Null, Value::Array(new)) => new.is_empty(),
        _ => before == after,
    }
}

/// Whether a deleted resource and a created one are alike in one respect.
type Test = fn(&Resource, &Resource) -> bool;

pub fn pair(plan: &Plan) -> Pairing {
    let doing = |action: &str| -> Vec<&Resource> {
        plan.resource_changes
            .iter()
            .filter(|resource| resource.mode == "managed" && resource.change.actions == [action])
            .collect()
    };
    let mut deletes = doing("delete");
    let mut creates = doing("create");

    let same_values: Test = |old, new| {
        agrees(
            &old.change.before,
            &new.change.after,
            &new.change.after_unknown,
        )
    };
    let same_name: Test = |old, new| (&old.name, &old.index) == (&new.name, &new.index);
    let same_index: Test = |old, new| old.index == new.index;
    // The surest evidence goes first, and a pair counts only if neither side has another match.
    let rounds: [&[Test]; 3] = [
        &[same_values, same_name],
        &[same_values],
        &[same_values, same_index],
    ];
    let mut pairing = Pairing::default();
    for tests in rounds {
        let fits = |old: &Resource, new: &Resource| {
            old.kind == new.kind && tests.iter().all(|test| test(old, new))
        };
        let only = |old: &Resource| match creates
            .iter()
            .filter(|new| fits(old, new))
            .collect::<Vec<_>>()
            .as_slice()
        {
            [new] if deletes.iter().filter(|other| fits(other, new)).count() == 1 => {
                Some(MovedAddress {
                    from: old.address.clone(),
                    to: new.address.clone(),
                })
            }
            _ => None,
        };
        let pairs: Vec<MovedAddress> = deletes.iter().filter_map(|old| only(old)).collect();
        deletes.retain(|old| pairs.iter().all(|pair| pair.from != old.address));
        creates.retain(|new| pairs.iter().all(|pair| pair.to != new.address));
        pairing.moved.extend(pairs);
    }
    for old in deletes {
        let candidates: Vec<String> = creates
            .iter()
            .filter(|new| new.kind == old.kind)
            .map(|new| new.address.clone())
            .collect();
        if candidates.is_empty() {
            pairing.deleted.push(old.address.clone());
        } else {
            pairing.ambiguous.push(Open {
                from: old.address.clone(),
                candidates,
            });
        }
    }
    pairing.moved.sort_by(|a, b| a.from.cmp(&b.from));
    pairing
}
