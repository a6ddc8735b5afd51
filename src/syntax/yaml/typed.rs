//! Files with a fixed shape. The only module that knows serde_yaml, which is archived and may need
//! replacing.

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::model::text::did_you_mean;
use crate::model::{Diagnostic, Location, RelPath, Result};

pub fn parse<T: DeserializeOwned>(path: &RelPath, text: &str) -> Result<T> {
    serde_yaml::from_str(text).map_err(|error| {
        let full = error.to_string();
        let message = full.split(" at line ").next().unwrap_or(&full);
        let place = Location {
            file: path.clone(),
            line: error.location().map(|at| at.line() as u32),
        };
        // Serde words it as: unknown field `x`, expected one of `a`, `b`.
        let mut quoted = message.split('`').skip(1).step_by(2);
        let suggestion = match quoted.next() {
            Some(wanted) if message.contains("unknown ") => did_you_mean(wanted, quoted),
            _ => None,
        };
        Diagnostic::error(
            message
                .replace("unknown field", "unknown key")
                .replace("unknown variant", "unknown value"),
        )
        .at(place)
        .hints(suggestion.or_else(|| super::cst::stray_character(text)))
        .into()
    })
}

pub fn print<T: Serialize>(value: &T) -> Result<String> {
    serde_yaml::to_string(value)
        .map_err(|error| Diagnostic::error(format!("cannot write YAML: {error}")).into())
}
