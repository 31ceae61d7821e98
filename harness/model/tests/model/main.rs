//! The model, driven by toy worlds and hand-built traces.

mod baselines;
mod checks;
mod choosing;
mod edges;
mod explorer;
mod inference;
mod judging;
mod links;
mod merging;
mod messages;
mod ordering;
mod pruning;
mod races;
mod room;
mod size;
mod stories;
mod syntax;
mod toy;
mod verdicts;
mod words;

fn seeded() -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(7);
    proptest::test_runner::Config {
        rng_seed,
        cases: 64,
        failure_persistence: None,
        ..Default::default()
    }
}
