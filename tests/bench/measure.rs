//! Times commands and prints the rows of the result table.

use std::process::Command;
use std::time::Instant;

use support::Run;

/// The medians of a command's runs.
#[derive(Clone, Copy, Debug)]
pub struct Cost {
    pub seconds: f64,
    pub peak_megabytes: f64,
}

/// Runs the commands in turn, `rounds` times over, so that a drift in the machine's speed touches all alike. Each
/// timed run follows an untimed one of the same command: a virtual machine is slow to hand back memory that another
/// program has just freed, and the first of the row would otherwise pay for that alone.
pub fn compare<const N: usize>(rounds: usize, commands: [&Command; N]) -> [Cost; N] {
    medians((0..rounds).map(|_| commands.map(|command| [run_once(command), run_once(command)][1])).collect())
}

/// As [`compare`], with no untimed runs, so that each command pays for the memory that it takes.
pub fn compare_cold<const N: usize>(rounds: usize, commands: [&Command; N]) -> [Cost; N] {
    medians((0..rounds).map(|_| commands.map(run_once)).collect())
}

fn medians<const N: usize>(runs: Vec<[Cost; N]>) -> [Cost; N] {
    std::array::from_fn(|n| Cost {
        seconds: median(runs.iter().map(|round| round[n].seconds)),
        peak_megabytes: median(runs.iter().map(|round| round[n].peak_megabytes)),
    })
}

pub fn median(values: impl Iterator<Item = f64>) -> f64 {
    let mut values: Vec<f64> = values.collect();
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

fn run_once(command: &Command) -> Cost {
    let memory = support::scratch();
    let memory = memory.path().join("peak");
    let mut timed = support::command("/usr/bin/time", command.get_current_dir().unwrap_or(".".as_ref()));
    timed.args(["-f", "%M", "-o"]).arg(&memory).arg(command.get_program()).args(command.get_args());
    timed.envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
    let start = Instant::now();
    timed.succeeds();
    let seconds = start.elapsed().as_secs_f64();
    let kilobytes: f64 = std::fs::read_to_string(memory).unwrap().trim().parse().unwrap();
    Cost { seconds, peak_megabytes: kilobytes / 1024.0 }
}

/// Prints one row, with ours divided by the peer's as its ratio.
pub fn row(measure: &str, unit: &str, ours: f64, peer_name: &str, peer: f64) {
    let [ours, peer, ratio] = [ours, peer, ours / peer].map(two_digits);
    println!("| {measure} | {ours} {unit} | {peer_name}: {peer} {unit} | {ratio} |");
}

/// Rounds to two significant digits. A third would be noise.
fn two_digits(value: f64) -> String {
    let rounded: f64 = format!("{value:.1e}").parse().unwrap();
    let decimals = (1.0 - rounded.abs().log10().floor()).clamp(0.0, 6.0) as usize;
    format!("{rounded:.decimals$}")
}
