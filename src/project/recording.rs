//! Reads the record, adds to it, and keeps its pages current.

use std::collections::BTreeSet;

use super::Project;
use crate::history::markdown::{self, Detail};
use crate::history::{Event, Record, Records, store};
use crate::model::{ChangeSet, ComponentId, Files, Result};

impl Project<'_> {
    pub fn records(&self, files: &dyn Files) -> Result<Records> {
        Records::load(files, &self.stage_names())
    }

    /// A record of something that this command does.
    pub fn record(&self, component: &ComponentId, event: Event, reason: Option<&str>) -> Record {
        let author = self.author.get_or_init(|| crate::git::author(self.env));
        let reason = reason.map(str::trim).filter(|reason| !reason.is_empty());
        Record {
            component: component.clone(),
            time: self.now,
            author: author.clone(),
            reason: reason.map(str::to_owned),
            event,
        }
    }

    /// The changes that append records, and leave the pages as they are.
    pub fn append_records(&self, files: &dyn Files, records: &[Record]) -> Result<ChangeSet> {
        store::append(files, &self.stage_names(), records)
    }

    /// The changes that append records, and write their components' pages again.
    pub fn write_history(
        &self,
        files: &dyn Files,
        records: &[Record],
        force: bool,
    ) -> Result<ChangeSet> {
        let mut changes = self.append_records(files, records)?;
        let components: BTreeSet<&ComponentId> =
            records.iter().map(|record| &record.component).collect();
        changes.extend(self.write_pages(&changes.over(files), components, force)?);
        Ok(changes)
    }

    /// Without `force`, a page that holds something a person wrote is refused.
    pub fn write_pages<'c>(
        &self,
        files: &dyn Files,
        components: impl IntoIterator<Item = &'c ComponentId>,
        force: bool,
    ) -> Result<ChangeSet> {
        let records = self.records(files)?;
        let mut changes = ChangeSet::default();
        for component in components {
            let path = markdown::path(&self.settings.history.markdown, component);
            let mut page = markdown::render(
                &self.pipeline,
                component,
                records.of(component),
                Detail::Whole,
            );
            let old = files.generated_text(&path);
            if !force {
                markdown::require_generated(&path, &old.clone()?, &page)?;
            }
            if old.is_ok_and(|old| old.contains("\r\n")) {
                page = page.replace('\n', "\r\n");
            }
            changes.write(files, &path, &page)?;
        }
        Ok(changes)
    }
}
