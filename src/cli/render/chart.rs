//! Lays out the report's chart of one component: a lane for each stage, and a bar for each period
//! that the stage ran one version.
//!
//! On an even time scale, three moves within an hour would be slivers beside a quiet year. So each
//! gap between two changes gets a fixed share of the width, plus a share for its length.

use std::collections::BTreeSet;

use jiff::Timestamp;

use crate::history::journey::{ApplyOutcome, Arrival, Journey, Stay, StepTime};
use crate::model::Stage;

/// A chart shows at most this many changes, since more would leave no room for the bars' labels.
/// The list below the chart has all changes.
const MOST_CHANGES: usize = 20;
/// How many ordinary gaps a bar needs for its label.
const LABEL_GAPS: f64 = 3.0;
/// The share of the chart's width that is divided by elapsed time. The rest is divided evenly among
/// the gaps.
const BY_TIME: f64 = 0.3;
/// The least distance between two dates on the axis, in percent of the width. Closer dates would
/// overlap.
const TICK_SPACING: f64 = 16.0;
const DAY: &str = "%Y-%m-%d";

/// All that the template shows of one chart. Places and widths are in percent.
pub struct Chart {
    pub lanes: Vec<Lane>,
    pub ticks: Vec<Tick>,
    pub changes: usize,
    pub earlier_changes: usize,
}

pub struct Lane {
    pub stage: String,
    /// A lane has more than one row if its stage was on several versions at once.
    pub rows: Vec<Vec<Bar>>,
}

/// One period during which a stage was pinned to one version.
pub struct Bar {
    pub left: f64,
    pub width: f64,
    /// The share of the bar that lies before the version's apply.
    pub unapplied: f64,
    pub classes: String,
    pub label: String,
    pub title: String,
}

pub struct Tick {
    pub left: f64,
    pub label: String,
}

/// The horizontal position of each change that the chart shows, oldest first.
struct Scale {
    places: Vec<(StepTime, f64)>,
    now: Timestamp,
}

impl Scale {
    fn new(moments: &[StepTime], journey: &Journey, now: Timestamp) -> Self {
        let gaps = gap_widths(moments, journey);
        let start = moments.iter().find_map(|moment| moment.time).unwrap_or(now);
        let mut places = Vec::new();
        for (index, moment) in moments.iter().enumerate() {
            let by_count = gaps[..index].iter().sum::<f64>() / gaps.iter().sum::<f64>();
            let by_time = share(start, moment.time.unwrap_or(start), now);
            let place = by_count * (1.0 - BY_TIME) + by_time.unwrap_or(by_count) * BY_TIME;
            places.push((*moment, 100.0 * place));
        }
        Self { places, now }
    }

    /// Returns the position, in percent, of the last shown change at or before a step. Earlier steps are at the left edge.
    fn of_moment(&self, moment: StepTime) -> f64 {
        let last = self.places.iter().rfind(|(known, _)| *known <= moment);
        last.map_or(0.0, |(_, place)| *place)
    }

    fn of_time(&self, time: Timestamp) -> f64 {
        let dated = self
            .places
            .iter()
            .filter_map(|(moment, place)| Some((moment.time?, *place)));
        let Some((earlier, left)) = dated.clone().rfind(|(known, _)| *known < time) else {
            return 0.0;
        };
        let mut later = dated.filter(|(known, _)| *known >= time);
        let (later, right) = later.next().unwrap_or((self.now, 100.0));
        left + (right - left) * share(earlier, time, later).unwrap_or(0.0)
    }

    fn ticks(&self) -> Vec<Tick> {
        let mut ticks: Vec<Tick> = Vec::new();
        for &(moment, left) in &self.places {
            let Some(time) = moment.time else { continue };
            let label = time.strftime(DAY).to_string();
            let has_room = ticks
                .last()
                .is_none_or(|last| left - last.left >= TICK_SPACING && last.label != label);
            // The right edge has the word for today.
            if has_room && left <= 100.0 - TICK_SPACING * 2.0 {
                ticks.push(Tick { left, label });
            }
        }
        ticks
    }
}

/// The relative width of the gap after each moment. It is 1, or more if a short bar needs room for
/// its label.
fn gap_widths(moments: &[StepTime], journey: &Journey) -> Vec<f64> {
    let index_of = |moment: StepTime| moments.partition_point(|known| *known < moment);
    let mut widths = vec![1.0_f64; moments.len()];
    for stay in journey.values().flatten() {
        let gaps = index_of(stay.from)..stay.until.map_or(moments.len(), index_of);
        let needed = LABEL_GAPS / gaps.len() as f64;
        for gap in gaps {
            widths[gap] = widths[gap].max(needed);
        }
    }
    widths
}

/// How far `time` is from `start` to `end`, between 0 and 1. None if `start` and `end` are the
/// same.
fn share(start: Timestamp, time: Timestamp, end: Timestamp) -> Option<f64> {
    let whole = start.duration_until(end).as_secs_f64();
    (whole > 0.0).then(|| (start.duration_until(time).as_secs_f64() / whole).clamp(0.0, 1.0))
}

impl Chart {
    /// Lays out the chart of one component, or returns `None` if no version was ever pinned. `order` has today's stages.
    pub fn new(journey: &Journey, order: &[Stage], now: Timestamp) -> Option<Self> {
        let stays = journey.values().flatten();
        let all: BTreeSet<StepTime> = stays
            .flat_map(|stay| stay.until.into_iter().chain([stay.from]))
            .collect();
        let earlier_changes = all.len().saturating_sub(MOST_CHANGES);
        let shown: Vec<StepTime> = all.into_iter().skip(earlier_changes).collect();
        let first = *shown.first()?;
        let scale = Scale::new(&shown, journey, now);
        let former = journey.keys().filter(|stage| !order.contains(stage));
        let mut lanes = Vec::new();
        for stage in order.iter().chain(former) {
            let stays = journey.get(stage).into_iter().flatten();
            let rows = rows(
                stays.filter(|stay| stay.until.is_none_or(|until| until > first)),
                &scale,
            );
            if !rows.is_empty() {
                lanes.push(Lane {
                    stage: stage.to_string(),
                    rows,
                });
            }
        }
        Some(Self {
            lanes,
            ticks: scale.ticks(),
            changes: shown.len(),
            earlier_changes,
        })
    }
}

/// Packs the bars into rows. Each bar goes into the first row whose previous bar has ended.
fn rows<'a>(stays: impl Iterator<Item = &'a Stay>, scale: &Scale) -> Vec<Vec<Bar>> {
    let mut rows: Vec<Vec<&Stay>> = Vec::new();
    for stay in stays {
        let has_ended = |earlier: &&Stay| earlier.until.is_some_and(|until| until <= stay.from);
        match rows
            .iter_mut()
            .find(|row| row.last().is_some_and(has_ended))
        {
            Some(row) => row.push(stay),
            None => rows.push(vec![stay]),
        }
    }
    let bars = |row: Vec<&Stay>| row.into_iter().map(|stay| Bar::new(stay, scale)).collect();
    rows.into_iter().map(bars).collect()
}

impl Bar {
    fn new(stay: &Stay, scale: &Scale) -> Self {
        let left = scale.of_moment(stay.from);
        let width = stay.until.map_or(100.0, |until| scale.of_moment(until)) - left;
        let (arrival, sign) = match stay.arrival {
            Arrival::Start => ("start", ""),
            Arrival::Promotion => ("promotion", ""),
            Arrival::Rollback => ("rollback", "← "),
            Arrival::Hotfix => ("hotfix", "! "),
        };
        let (outcome, mark, unapplied) = match stay.outcome {
            ApplyOutcome::Applied(time) => ("applied", " ✓", (scale.of_time(time) - left) / width),
            ApplyOutcome::OnlyPinned => ("pinned", "", 1.0),
            ApplyOutcome::Failed => ("failed", " ✗", 1.0),
        };
        let day = |moment: StepTime| match moment.time {
            Some(time) => time.strftime(DAY).to_string(),
            None => "an unknown day".to_owned(),
        };
        let until = stay.until.map_or("today".to_owned(), day);
        Self {
            left,
            width,
            unapplied: 100.0 * unapplied.clamp(0.0, 1.0),
            classes: format!("{arrival} {outcome}"),
            label: format!("{sign}{}{mark}", stay.version),
            title: format!(
                "{}: {arrival}, {outcome}, from {} to {until}",
                stay.version,
                day(stay.from)
            ),
        }
    }
}
