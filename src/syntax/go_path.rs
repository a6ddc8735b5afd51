//! Implements the functions of Go's `path` package, which both Sprig and Terraform use.

use crate::model::RelPath;

pub fn clean_path(path: &str) -> String {
    let clean = RelPath::new(path);
    if path.starts_with('/') {
        format!("/{}", clean.as_str())
    } else {
        clean.to_string()
    }
}

pub fn base_name(path: &str) -> &str {
    match path.trim_end_matches('/').rsplit('/').next() {
        Some(name) if !name.is_empty() => name,
        _ if path.is_empty() => ".",
        _ => "/",
    }
}

pub fn extension(path: &str) -> &str {
    path.rfind('.')
        .map(|at| &path[at..])
        .filter(|end| !end.contains('/'))
        .unwrap_or_default()
}

pub fn dir_name(path: &str) -> String {
    clean_path(&path[..path.rfind('/').map_or(0, |at| at + 1)])
}
