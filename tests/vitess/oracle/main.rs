//! `scripts/oracle`: puts migrations through random mishaps, and switches whenever the proxy says `ready`.
//!
//! The judge trusts nothing else that the proxy says. The switch must succeed, the tables must be
//! equal, and the application's next writes must work. So that caution cannot pass for truth, a
//! workflow that is mended and left alone must become ready, and have no problem.

#[allow(dead_code, unused_imports, reason = "the oracle uses a part of it")]
#[path = "../harness/mod.rs"]
mod harness;
#[allow(dead_code, unused_imports, reason = "the oracle uses a part of it")]
#[path = "../shop/mod.rs"]
mod shop;
#[path = "../../support/mod.rs"]
mod support;

mod habits;
mod mishaps;
mod round;

use std::panic::catch_unwind;
use std::process::ExitCode;

use clap::Parser;

use self::round::Round;

/// Checks the proxy's `ready` against real switches.
#[derive(Parser)]
#[command(name = "scripts/oracle")]
struct Arguments {
    /// How many migrations to run. By default, one that begins with each mishap.
    #[arg(default_value_t = mishaps::ALL.len() as u64)]
    rounds: u64,
    /// The seed of the first round; each later one has the next. By default a random one.
    seed: Option<u32>,
}

fn main() -> ExitCode {
    let Arguments { rounds, seed } = Arguments::parse();
    let first = u64::from(seed.unwrap_or_else(|| rand::random_range(..100_000)));
    let (mut switches, mut faults) = (0, Vec::new());
    for seed in first..first + rounds {
        let round = Round::draw(seed);
        println!("seed {seed}: {round}");
        let outcome = catch_unwind(|| round.run()).unwrap_or_else(|panic| {
            Err(panic.downcast_ref::<String>().map_or("the round broke off", |it| it).to_owned())
        });
        match outcome {
            Ok(made) => switches += made,
            Err(fault) => faults.push(format!("seed {seed}: {fault}")),
        }
    }
    println!("\n{rounds} rounds from seed {first}: {switches} safe switches in the sound ones");
    faults.iter().for_each(|fault| println!("FAULT {fault}"));
    if faults.is_empty() {
        return ExitCode::SUCCESS;
    }
    println!("{} faults. `scripts/oracle 1 SEED` runs one round again.", faults.len());
    ExitCode::FAILURE
}
