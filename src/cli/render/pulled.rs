//! What a pull did to each folder.

use super::or_empty;
use super::page::{DIM, GREEN, PLAIN, Page};
use super::table::{Table, plain, styled};
use crate::model::text::count;
use crate::vendoring::{Action, PulledFolder};

pub fn write(folders: &[PulledFolder], page: &mut Page) {
    let mut table = Table::default();
    let mut unchanged = 0;
    for pulled in folders {
        let verb = match pulled.action {
            Action::Vendored => "Vendored",
            Action::Updated => "Updated",
            Action::Restored => "Restored",
            Action::TakenOver => "Took over",
            Action::Unchanged => {
                unchanged += 1;
                continue;
            }
        };
        table.row([
            styled(GREEN, verb),
            plain(&pulled.component),
            plain(or_empty(pulled.version.as_ref())),
            plain(&pulled.target),
            styled(DIM, count(pulled.files, "file")),
        ]);
    }
    table.write(page);
    if folders.is_empty() {
        page.line(PLAIN, "There is no folder to vendor.");
    } else if table.is_empty() {
        page.line(
            PLAIN,
            format!("Nothing to do: {} up to date.", count(unchanged, "folder")),
        );
    } else if unchanged > 0 {
        page.line(
            DIM,
            format!("{} up to date.", count(unchanged, "other folder")),
        );
    }
}
