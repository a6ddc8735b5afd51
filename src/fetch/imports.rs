//! Serves stacks' remote imports.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};

use super::Fetcher;
use super::request::{Fetched, Request, Shape, Want};
use crate::model::{Cause, Content, RelPath, Result, Source};
use crate::stacks::RemoteFiles;

/// Fetches each import once in a command, however many stacks have it.
pub struct Imports<'a> {
    pub fetcher: Fetcher<'a>,
    pub want: Want,
    seen: Mutex<BTreeMap<String, Result<Fetched>>>,
}

impl<'a> Imports<'a> {
    pub fn new(fetcher: Fetcher<'a>) -> Self {
        Self {
            fetcher,
            want: Want::Cached,
            seen: Mutex::default(),
        }
    }
}

impl RemoteFiles for Imports<'_> {
    fn fetch(&self, source: &Source) -> Result<Vec<(RelPath, Content)>> {
        let mut seen = self.seen.lock().unwrap_or_else(PoisonError::into_inner);
        let request = Request {
            shape: Shape::Manifests,
            ..Request::whole(source, self.want.clone())
        };
        let fetched = seen
            .entry(source.to_string())
            .or_insert_with(|| self.fetcher.fetch(&request));
        match fetched {
            Ok(fetched) => Ok(fetched.files.clone().into_iter().collect()),
            Err(error) if error.has_cause(Cause::NotFound) => Err(error.clone()),
            // A 404 too, which is what a server says to someone who is not logged in.
            Err(error) => Err(error
                .clone()
                .map(|problem| problem.caused_by(Cause::Unreachable))),
        }
    }
}
