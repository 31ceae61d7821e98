//! How long a trial goes on beside a service, and what it reads there.

use atmostonce_model::Claim;

use super::*;
use crate::StoredClaims;

/// The job ends soon. The service polls each second, and tells `answered` of each answer.
async fn polling(it: Process, answered: impl Fn()) -> i32 {
    if it.name == "job" {
        sleep(SECOND / 10).await;
        return 0;
    }
    loop {
        if it.call("GET").await {
            answered();
        }
        sleep(SECOND).await;
    }
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn an_outage_of_a_service_lasts_a_back_off_or_less_where_that_is_dear_or_as_long_as_planned()
{
    for (is_real, length, seconds) in [(false, "", 66), (true, "", 7), (true, " for 20s", 20)] {
        let outside = Rc::new(Outside {
            is_real,
            ..Outside::default()
        });
        let (began, first_answer) = (Instant::now(), Rc::new(Cell::new(None)));
        let noted = first_answer.clone();
        let note = move || noted.update(|first| first.or(Some(began.elapsed())));
        let plan = format!("outage at relay:api GET #1{length}");
        outside
            .trial(with_a_service(), &plan, async move |it| {
                polling(it, &note).await
            })
            .await;
        assert_eq!(first_answer.get(), Some(Duration::from_secs(seconds)));
    }
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_service_that_only_polls_has_settled_even_if_it_is_never_seen_asleep() {
    let spec = TrialSpec {
        is_baseline: true,
        ..with_a_service()
    };
    let events = trial(spec, "", async |it| {
        it.run.is_busy.set(true);
        polling(it, || ()).await
    })
    .await;
    assert_eq!(count(&events, |it| matches!(it, Event::TimedOut { .. })), 0);
    let is_warning = |it: &Event| matches!(it, Event::Note(note) if note.contains("may be missed"));
    assert_eq!(count(&events, is_warning), 1);
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_failure_that_a_running_program_withdraws_during_a_reading_is_unknown() {
    use Claim::{Done, Failed, Unknown};
    let stored = |claims: [Claim; 3]| -> StoredClaims {
        ["a", "b", "c"]
            .map(String::from)
            .into_iter()
            .zip(claims.map(Ok))
            .collect()
    };
    let outside = Rc::new(Outside {
        claims: RefCell::new(
            [[Failed, Failed, Done], [Done, Failed, Failed]]
                .map(stored)
                .into(),
        ),
        effects: vec!["a".into()],
        ..Outside::default()
    });
    let observers = Observers {
        claims: true,
        effects: true,
        ..Observers::default()
    };
    let spec = TrialSpec {
        observers,
        ..with_a_service()
    };
    let events = outside
        .trial(spec, "", async |it| polling(it, || ()).await)
        .await;
    let first = events.into_iter().find_map(|event| match event {
        Event::Observed(reading) => Some(Vec::from_iter(reading.claims.into_values())),
        _ => None,
    });
    assert_eq!(first.unwrap(), [Unknown, Failed, Done]);
}
