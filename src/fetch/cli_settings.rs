//! The CLI configuration of Terraform and OpenTofu, which holds the logins and addresses of registries.
//!
//! These files are not in the language of modules. They are in HCL 1, which allows commas and quoted keys, or in JSON.
//! One reader takes both, since `credentials "host" { token = "t" }` means `{"credentials": {"host": {"token": "t"}}}`.

use std::iter::Peekable;
use std::path::PathBuf;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Map, Value};

use crate::model::Environment;
use crate::sys::fs;

/// The deepest nesting that is accepted. Real settings files nest three deep.
const MAX_DEPTH: usize = 16;

/// The settings from all CLI configuration files. A file that overrides another comes first.
pub struct CliSettings {
    files: Vec<Value>,
    /// The files that exist and could not be read.
    pub unreadable: Vec<PathBuf>,
}

impl CliSettings {
    pub fn read(environment: &Environment) -> Self {
        let mut settings = Self {
            files: Vec::new(),
            unreadable: Vec::new(),
        };
        for path in paths(environment).into_iter().filter(|path| path.is_file()) {
            match fs::read_text(&path)
                .ok()
                .flatten()
                .and_then(|text| parse(&text))
            {
                Some(file) => settings.files.push(file),
                None => settings.unreadable.push(path),
            }
        }
        settings
    }

    /// Each block of one kind with its label, in order of precedence.
    pub fn blocks<'s>(&'s self, kind: &'s str) -> impl Iterator<Item = (&'s String, &'s Value)> {
        self.files
            .iter()
            .filter_map(move |file| file[kind].as_object())
            .flatten()
    }

    pub fn for_host<'s>(&'s self, kind: &'s str, host: &str) -> Option<&'s Value> {
        Some(
            self.blocks(kind)
                .find(|(label, _)| label.eq_ignore_ascii_case(host))?
                .1,
        )
    }

    /// The address that a `host` block gives a service.
    pub fn service(&self, host: &str, service: &str) -> Option<String> {
        self.for_host("host", host)?["services"][service]
            .as_str()
            .map(str::to_owned)
    }
}

/// The paths of the configuration files, in order of precedence. The files in the settings folder
/// override the main file, unless an environment variable names the main file.
fn paths(environment: &Environment) -> Vec<PathBuf> {
    let below = |variable, path| environment.path_below(variable, path);
    let mut in_folders = Vec::new();
    for dir in [
        below("HOME", ".terraform.d"),
        below("XDG_CONFIG_HOME", "opentofu"),
    ]
    .into_iter()
    .flatten()
    {
        let mut files = Vec::from_iter(
            std::fs::read_dir(dir)
                .into_iter()
                .flatten()
                .flatten()
                .map(|entry| entry.path()),
        );
        files.retain(|file| {
            file.to_string_lossy()
                .trim_end_matches(".json")
                .ends_with(".tfrc")
        });
        files.sort();
        in_folders.extend(files.into_iter().rev());
    }
    if let Some(chosen) = environment.get("TF_CLI_CONFIG_FILE") {
        in_folders.insert(0, chosen.into());
    } else {
        in_folders.extend(
            [
                below("HOME", ".terraformrc"),
                below("HOME", ".tofurc"),
                below("XDG_CONFIG_HOME", "opentofu/tofurc"),
            ]
            .into_iter()
            .flatten(),
        );
    }
    in_folders
}

fn parse(text: &str) -> Option<Value> {
    static TOKEN: LazyLock<Option<Regex>> = LazyLock::new(|| {
        Regex::new(r#""(?:[^"\\]|\\.)*"|#.*|//.*|/\*(?s:.*?)\*/|[\w.+-]+|\S"#).ok()
    });
    let tokens = TOKEN.as_ref()?.find_iter(text).map(|token| token.as_str());
    let mut tokens = tokens
        .filter(|token| !token.starts_with(['#', '/', ',']))
        .chain(["}"])
        .peekable();
    tokens.next_if_eq(&"{");
    entries(&mut tokens, 0)
}

fn word(token: &str) -> Option<String> {
    let is_bare = token.starts_with(|c: char| c.is_alphanumeric() || "_-".contains(c));
    if is_bare {
        Some(token.to_owned())
    } else {
        serde_json::from_str(token).ok()
    }
}

/// The entries up to the closing brace. Blocks of one kind are gathered under that kind.
fn entries<'t>(
    tokens: &mut Peekable<impl Iterator<Item = &'t str>>,
    depth: usize,
) -> Option<Value> {
    let mut map = Map::new();
    while tokens.next_if_eq(&"}").is_none() {
        let key = word(tokens.next()?)?;
        let value = after_key(tokens, depth + 1)?;
        match (map.get_mut(&key), value) {
            (Some(Value::Object(known)), Value::Object(more)) => known.extend(more),
            (_, value) => _ = map.insert(key, value),
        }
    }
    Some(map.into())
}

/// A value, or else the rest of a block's labels and its body.
fn after_key<'t>(
    tokens: &mut Peekable<impl Iterator<Item = &'t str>>,
    depth: usize,
) -> Option<Value> {
    if tokens.next_if(|token| ["=", ":"].contains(token)).is_some()
        || tokens.peek() == Some(&"{")
        || depth > MAX_DEPTH
    {
        return value(tokens, depth);
    }
    let label = word(tokens.next()?)?;
    Some(Map::from_iter([(label, after_key(tokens, depth + 1)?)]).into())
}

fn value<'t>(tokens: &mut Peekable<impl Iterator<Item = &'t str>>, depth: usize) -> Option<Value> {
    match tokens.next().filter(|_| depth <= MAX_DEPTH)? {
        "{" => entries(tokens, depth),
        "[" => {
            let mut items = Vec::new();
            while tokens.next_if_eq(&"]").is_none() {
                items.push(value(tokens, depth + 1)?);
            }
            Some(items.into())
        }
        token => word(token).map(Value::from),
    }
}

#[cfg(test)]
mod tests {
    use super::parse;

    #[test]
    fn every_spelling_that_terraform_takes_gives_the_token() {
        for text in [
            "credentials \"h\" {\n  token = \"t\" # ours\n}\ncredentials \"other\" \
             {}\ndisable_checkpoint = true\n",
            "/* a\nnote */ \"credentials\" \"h\" { \"token\" = \"t\", }, // another",
            "credentials = { \"h\" = { token = \"t\" } }\nprovider_installation { direct { \
             exclude = [\"a/*\",] } }",
            "{\"credentials\": {\"h\": {\"token\": \"t\"}}}",
        ] {
            assert_eq!(
                parse(text).unwrap()["credentials"]["h"]["token"],
                "t",
                "{text}"
            );
        }
        for broken in [
            "credentials \"h\" { token = ",
            &"a { ".repeat(100_000),
            &"a ".repeat(100_000),
        ] {
            assert!(parse(broken).is_none());
        }
    }
}
