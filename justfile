# Catch a double charge, and show the fixed twin holding
quickstart:
    cargo run -p quickstart

# Run the lints and the quick tests, which need no server, browser or container
check:
    scripts/check

# Install what is missing, and run every test
test:
    scripts/test

# Check format and lints
lint:
    scripts/lint

# Run every subject's scenarios, in the simulation and live
scenarios:
    eval "$(scripts/install-tools)" && cargo nextest run --workspace -E 'package(scenarios)' && scripts/scenarios

# Run the scenarios that are too long for CI
scenarios-long: ledger-depth-3 runs-depth-2 broker-depth-2 watcher-depth-2
    eval "$(scripts/install-tools)" && scripts/scenarios scenarios/*/long

# Explore the ledger at depth 3, in the simulation
ledger-depth-3:
    cargo test --workspace --config .cargo/deep.toml --test ledger_sim -- --ignored --nocapture

# Explore a whole run of the run ledger at depth 2, its transactions included, in the simulation
runs-depth-2:
    cargo test --workspace --config .cargo/deep.toml --test runs_sim -- --ignored --nocapture

# Explore the broker at depth 2, in the simulation
broker-depth-2:
    cargo test --workspace --config .cargo/deep.toml --test broker_sim -- --ignored --nocapture

# Explore the watcher at depth 2
watcher-depth-2:
    scripts/scenarios --depth 2 scenarios/watcher/answer.toml scenarios/watcher/archived-in-mid-run.toml

# Take out each named guard, check that something notices, and write reports/guards.md
audit *options: (_audit "guards" "" options)

# The same with the mutants that cargo-mutants generates. It takes hours; --only FILE or --budget 30m does a part
mutants *options: (_audit "mutants" "--cargo-mutants" options)

# The page in reports/ is only ever that of a whole audit that passed.
_audit name kind options:
    #!/usr/bin/env bash
    set -euo pipefail
    eval "$(scripts/install-tools)"
    # The audit's copy starts from this build, so nothing else is compiled for it.
    cargo build --workspace --locked --profile test --bins --tests --quiet
    "${CARGO_TARGET_DIR:-target}/debug/atmostonce" audit --out reports/latest/{{ name }} {{ kind }} {{ options }}
    [ -n {{ quote(options) }} ] || cp reports/latest/{{ name }}/audit.md reports/{{ name }}.md

# Fuzz the links' decoders: just fuzz [SECONDS] [TARGET...]
fuzz *arguments:
    scripts/fuzz {{ arguments }}

# Measure the figures of docs/performance.md; needs socat
bench:
    #!/usr/bin/env bash
    set -euo pipefail
    eval "$(scripts/install-tools)"
    # Everything is built for the whole workspace, so that the dependencies are compiled once.
    cargo build --release --workspace --bin atmostonce --bin broker --examples --bench live --bench trials
    built=${CARGO_TARGET_DIR:-target}/release
    cargo bench --workspace --bench live
    scripts/bench-pgbench "$built/atmostonce"
    scripts/bench-sandbox "$built/atmostonce"
    "$built/examples/costs"
    scripts/bench-shop "$built/atmostonce"
    "$built/examples/clean_database"
    cargo bench --workspace --bench trials
    scripts/bench-broker "$built"

# Install by cargo, pip and uvx, from git and from packages, and use the simulation from a new crate, as a new user would
check-install:
    scripts/check-install
