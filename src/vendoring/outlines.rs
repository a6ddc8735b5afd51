//! Which releases change a module's own files, told from git's trees without fetching the files.

use indexmap::IndexSet;

use crate::fetch::{Fetcher, Request, Shape, Want};
use crate::manifest::filter::Filter;
use crate::model::files::MemoryFiles;
use crate::model::source::Origin;
use crate::model::{Cause, Digest, Source};

/// A module at one version, and then at each newer release.
#[derive(Default)]
pub struct Releases {
    pub sources: Vec<Source>,
    pub filter: Filter,
}

/// For each module, returns whether each release changes its files compared with the previous
/// release. The result is `None` for a module where that cannot be determined.
pub fn changing(fetcher: &Fetcher<'_>, all: &[Releases]) -> Vec<Option<Vec<bool>>> {
    let mut keys: IndexSet<String> = IndexSet::new();
    let mut requests = Vec::new();
    let mut places: Vec<Option<Vec<usize>>> = Vec::new();
    for Releases { sources, filter } in all {
        if !sources
            .iter()
            .all(|source| matches!(source.origin, Origin::Git { .. }))
            || sources.len() < 2
        {
            places.push((sources.len() == 1).then(Vec::new));
            continue;
        }
        let mut own = Vec::new();
        for source in sources {
            let (place, is_new) = keys.insert_full(format!("{source} {filter:?}"));
            if is_new {
                requests.push(Request {
                    filter,
                    shape: Shape::Outline,
                    ..Request::whole(source, Want::Cached)
                });
            }
            own.push(place);
        }
        places.push(Some(own));
    }
    let outlines: Vec<Option<Digest>> = fetcher
        .fetch_all(&requests)
        .into_iter()
        .map(|fetched| match fetched {
            Ok(fetched) => Some(Digest::of_tree(&MemoryFiles(fetched.files).digests())),
            // A release that no longer has the module has changed it.
            Err(error) => error.has_cause(Cause::NotFound).then(|| Digest::of("")),
        })
        .collect();
    let compare = |places: Vec<usize>| {
        let own: Vec<Digest> = places
            .into_iter()
            .map(|place| outlines[place])
            .collect::<Option<_>>()?;
        Some(own.windows(2).map(|pair| pair[0] != pair[1]).collect())
    };
    places.into_iter().map(|places| compare(places?)).collect()
}
