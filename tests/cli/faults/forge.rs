//! Whatever befalls a forge's replies, a wave is opened once, and never past a closed one or a
//! failed apply.

use std::sync::mpsc;

use super::harm::Harm;
use crate::support::rollout::{Host, set_up, tip};
use crate::support::stand_in::StandIn;
use crate::support::{Dir, Reply, Run, sample};

const LINE: &str = "rollout vpc@1.1.0 --open";

fn project(forge: &StandIn) -> Dir {
    Dir::project()
        .with("TOKEN", forge.token())
        .with("VEND_TIMEOUT", 2)
}

fn opened(forge: &StandIn) -> usize {
    forge.with_state("live", |forge_state| forge_state.pulls.len())
}

/// A run whose reply number `victim` is harmed, if it asks for that many.
fn harmed(project: &Dir, forge: &StandIn, harm: Harm, victim: usize) -> Option<Run> {
    let (done, was_done) = mpsc::channel();
    let mut numbers = 0..;
    forge.filter_replies(move |reply| {
        if numbers.next() != Some(victim) {
            return reply;
        }
        done.send(()).unwrap();
        harm.done_to(reply)
    });
    let run = project.vend(LINE).omits("panicked");
    forge.filter_replies(|reply| reply);
    let was_harmed = was_done.try_recv().is_ok();
    assert!(was_harmed || victim > 0, "the forge is not asked");
    was_harmed.then_some(run)
}

fn on_each_forge_with_each_harm(story: fn(&StandIn, Harm)) {
    let cases = ["github", "gitlab"]
        .into_iter()
        .flat_map(|forge| Harm::swept().iter().map(move |harm| (forge, *harm)));
    std::thread::scope(|scope| {
        for (forge, harm) in sample(cases, 2) {
            scope.spawn(move || story(&StandIn::start(forge), harm));
        }
    });
}

#[test]
fn a_wave_is_opened_once() {
    on_each_forge_with_each_harm(|forge, harm| {
        for victim in 0.. {
            let project = project(forge);
            forge.with_state("live", |forge_state| forge_state.pulls.clear());
            set_up(&project, forge, "live");
            let Some(run) = harmed(&project, forge, harm, victim) else {
                break;
            };
            if run.code != Some(0) {
                assert!(
                    !harm.is_retried(),
                    "{harm:?} reply {victim} is not retried:\n{}",
                    run.stderr
                );
                run.exits(1).says("hint: ");
                project.vend(LINE).ok();
            }
            project.vend(LINE).exits(3).says("the merge of");
            assert_eq!(opened(forge), 1, "{harm:?} reply {victim}");
        }
    });
}

fn never_goes_on(project: &Dir, forge: &StandIn, harm: Harm) {
    for run in (0..).map_while(|victim| harmed(project, forge, harm, victim)) {
        assert_eq!(opened(forge), 1, "{harm:?}:\n{}", run.stdout);
        assert!(matches!(run.code, Some(1 | 3)), "{harm:?}:\n{}", run.stdout);
    }
}

#[test]
fn a_closed_pull_request_is_never_overlooked() {
    on_each_forge_with_each_harm(|forge, harm| {
        let project = project(forge);
        let repository = set_up(&project, forge, "live");
        project.vend(LINE).ok();
        repository.set_open(1, false);
        let branch = forge.with_state("live", |forge_state| forge_state.pulls[0].branch.clone());
        project.git(&format!("push -q origin --delete {branch}"));
        never_goes_on(&project, forge, harm);
    });
}

#[test]
fn a_failed_apply_is_never_overlooked() {
    on_each_forge_with_each_harm(|forge, harm| {
        let project = project(forge);
        let repository = set_up(&project, forge, "live");
        project.vend(LINE).ok();
        repository.squash(1);
        repository.status(&tip(&project), "apply", true);
        repository.status(&tip(&project), "apply/dev/canary", false);
        never_goes_on(&project, forge, harm);
    });
}

#[test]
fn an_entry_that_cannot_be_read_is_not_left_out() {
    let forge = StandIn::start("github");
    let project = project(&forge);
    let repository = set_up(&project, &forge, "live");
    let stops_without = |key: &'static str| {
        forge.filter_replies(move |reply| {
            Reply::new(
                reply.status,
                crate::support::text(&reply.body).replace(key, "other"),
            )
        });
        project.vend(LINE).exits(1).says("cannot be read");
        assert_eq!(opened(&forge), 1);
    };
    project.vend(LINE).ok();
    repository.set_open(1, false);
    stops_without("html_url");
    repository.squash(1);
    repository.status(&tip(&project), "apply", true);
    repository.status(&tip(&project), "apply/dev/canary", false);
    stops_without("context");
}

#[test]
fn a_list_that_never_ends_is_given_up() {
    let forge = StandIn::start("github");
    let project = project(&forge);
    let mut numbers = 0..;
    set_up(&project, &forge, "live");
    forge.filter_replies(move |_| {
        Reply::new(
            200,
            format!("[{{\"number\": {}}}]", numbers.next().unwrap()),
        )
    });
    project.vend(LINE).exits(1).says("past 2000 pages");
}
