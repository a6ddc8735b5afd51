//! Shows work that is going on: as spinners on a terminal, and as a line now and then in a log.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use indicatif::{MultiProgress, ProgressBar, ProgressStyle};

use crate::model::text::inert;

/// A progress count appears only after the work has taken this long.
const PATIENCE: Duration = Duration::from_secs(1);
const BETWEEN_LINES: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct ProgressDisplay {
    /// Present when stderr is a terminal.
    terminal: Option<MultiProgress>,
    spinners: Vec<Spinner>,
    /// The work that has been announced in the log already, so that it is announced only once.
    announced: HashSet<String>,
    /// For each piece of work, the time at which its count is next shown.
    due: HashMap<String, Instant>,
}

struct Spinner {
    work: String,
    bar: ProgressBar,
}

impl ProgressDisplay {
    pub fn new(terminal: Option<MultiProgress>) -> Self {
        Self {
            terminal,
            ..Self::default()
        }
    }

    /// Starts showing some work. Without a terminal, returns the line to log the first time that
    /// this work begins.
    pub fn begin(&mut self, work: &str) -> Option<String> {
        let Some(terminal) = &self.terminal else {
            return self
                .announced
                .insert(work.to_owned())
                .then(|| work.to_owned());
        };
        let style = ProgressStyle::with_template("{spinner} {wide_msg} {elapsed}")
            .unwrap_or(ProgressStyle::default_spinner());
        let bar = ProgressBar::new_spinner()
            .with_style(style)
            .with_message(inert(work));
        let bar = terminal.add(bar);
        bar.enable_steady_tick(Duration::from_millis(80));
        self.spinners.push(Spinner {
            work: work.to_owned(),
            bar,
        });
        None
    }

    /// Updates the count of some work. Without a terminal, returns a line to log if one is due.
    pub fn advance(
        &mut self,
        work: &str,
        done: usize,
        total: usize,
        now: Instant,
    ) -> Option<String> {
        let Some(due) = self.due.get_mut(work) else {
            self.due.insert(work.to_owned(), now + PATIENCE);
            return None;
        };
        if now < *due {
            return None;
        }
        let line = format!("{work}: {done} of {total}");
        if self.terminal.is_none() {
            *due = now + BETWEEN_LINES;
            return Some(line);
        }
        if self.place_of(work).is_none() {
            self.begin(work);
        }
        self.spinners[self.place_of(work)?].bar.set_message(line);
        None
    }

    pub fn end(&mut self, work: &str) {
        self.due.remove(work);
        if let Some(place) = self.place_of(work) {
            self.spinners.swap_remove(place).bar.finish_and_clear();
        }
    }

    fn place_of(&self, work: &str) -> Option<usize> {
        self.spinners
            .iter()
            .position(|spinner| spinner.work == work)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_log_gets_a_count_after_a_second_and_then_every_five() {
        let start = Instant::now();
        let mut progress = ProgressDisplay::new(None);
        let lines: Vec<String> = (0..30)
            .filter_map(|step| {
                let now = start + Duration::from_millis(400) * step;
                progress.advance("Reading", step as usize, 30, now)
            })
            .collect();
        assert_eq!(
            lines,
            ["Reading: 3 of 30", "Reading: 16 of 30", "Reading: 29 of 30"]
        );
    }
}
