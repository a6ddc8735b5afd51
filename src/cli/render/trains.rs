//! Release trains, and the words that they share with other rollouts.

use super::page::{BOLD, DIM, PLAIN, Page, RED, YELLOW};
use super::table::{Cell, Table, or_dash, plain, styled};
use crate::model::text::{after, list};
use crate::ops::rollout::{Progress, Trains};
use crate::policy::trains::waves::{Excluded, Wave, WaveState};

pub fn state(state: WaveState) -> Cell {
    let style = match state {
        WaveState::Done => DIM,
        WaveState::Ready => BOLD,
        WaveState::Waiting => YELLOW,
        WaveState::Stopped | WaveState::Failed => RED,
        WaveState::Pending => PLAIN,
    };
    styled(style, state)
}

pub fn write_progress(progress: &Progress, page: &mut Page) {
    match progress {
        Progress::Opened { pull_request } => page.line(BOLD, format!("Opened {pull_request}")),
        Progress::Updated { pull_request } => {
            page.line(BOLD, format!("Brought {pull_request} up to date"));
        }
        Progress::Closed { pull_request } => page.line(
            BOLD,
            format!("Closed {pull_request}, which had nothing left to move"),
        ),
        Progress::Waiting { why } => page.line(YELLOW, format!("Waiting for {why}")),
        Progress::Stopped => page.line(RED, "Stopped."),
        Progress::Complete => page.line(PLAIN, "Complete."),
    }
}

pub fn write(Trains { schedule, steps }: &Trains, page: &mut Page) {
    if schedule.waves.is_empty() {
        page.line(PLAIN, "No train is due.");
    }
    for waves in schedule.waves.chunk_by(|a, b| {
        (&a.repository, &a.pipeline, &a.train) == (&b.repository, &b.pipeline, &b.train)
    }) {
        write_train(waves, page);
        page.newline();
    }
    if !schedule.excluded.is_empty() {
        page.line(BOLD, "Left out");
        write_excluded(&schedule.excluded, page);
        page.newline();
    }
    for step in steps {
        let pipeline = after(" of ", step.pipeline.as_ref());
        page.put(PLAIN, format!("{}{pipeline}: ", step.stage));
        write_progress(&step.progress, page);
    }
}

fn write_train(waves: &[Wave], page: &mut Page) {
    let Wave {
        repository,
        pipeline,
        train,
        ..
    } = &waves[0];
    let pipeline = after(" of ", pipeline.as_ref());
    let repository = after(" in ", repository.as_ref());
    page.line(BOLD, format!("Train {train}{pipeline}{repository}"));
    let mut members = Table::indented();
    let mut seen = std::collections::BTreeSet::new();
    for member in waves
        .iter()
        .flat_map(|wave| &wave.components)
        .filter(|member| seen.insert(&member.component))
    {
        members.row([
            plain(&member.component),
            or_dash(member.from.as_ref()),
            plain("->"),
            plain(&member.to),
        ]);
    }
    members.write(page);
    write_excluded(&waves[waves.len() - 1].dropped, page);
    let mut table = Table::with_header(["WAVE", "STAGE", "STATE", "MOVES", "STACKS"]);
    for (index, wave) in waves.iter().enumerate() {
        let canary = if wave.canary { " (canary)" } else { "" };
        table.row([
            plain(index + 1),
            plain(format!("{}{canary}", wave.stage)),
            state(wave.state),
            plain(wave.what()),
            plain(list(&wave.stacks)),
        ]);
    }
    table.write(page);
}

fn write_excluded(all: &[Excluded], page: &mut Page) {
    for excluded in all {
        let pipeline = after(" in ", excluded.pipeline.as_ref());
        page.put(YELLOW, format!("  {}{pipeline}", excluded.label()))
            .line(PLAIN, format!(": {}", excluded.why));
        if let Some(command) = &excluded.command {
            page.line(DIM, format!("    {command}"));
        }
    }
}
