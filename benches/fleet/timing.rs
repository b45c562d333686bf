//! Times several ways of doing one job. Their runs are interleaved, so that noise affects all alike.

use std::time::{Duration, Instant};

use rand::seq::SliceRandom;

pub const MIN_ROUNDS: usize = 11;
const MAX_ROUNDS: usize = 5000;
const SLOW_SAMPLES: usize = 3;

/// One way of doing the job.
pub struct Side<'a> {
    name: &'static str,
    /// Does the job once, checks it, and returns how long the job alone took.
    run: Box<dyn FnMut() -> Duration + 'a>,
    slow: bool,
}

impl<'a> Side<'a> {
    pub fn new(name: &'static str, run: impl FnMut() -> Duration + 'a) -> Self {
        Self { name, run: Box::new(run), slow: false }
    }

    /// Too slow for every round: it runs a few times, spread over the comparison.
    pub fn slow(self) -> Self {
        Self { slow: true, ..self }
    }

    fn no_samples(&self) -> Samples {
        Samples::new(self.name, Vec::new())
    }
}

/// The times of one side.
pub struct Samples {
    pub name: &'static str,
    times: Vec<Duration>,
}

impl Samples {
    pub fn new(name: &'static str, mut times: Vec<Duration>) -> Self {
        times.sort();
        Self { name, times }
    }

    pub fn count(&self) -> usize {
        self.times.len()
    }

    /// By nearest rank, in milliseconds.
    pub fn percentile(&self, percent: usize) -> f64 {
        self.times[(self.count() * percent).div_ceil(100) - 1].as_secs_f64() * 1e3
    }

    pub fn median(&self) -> f64 {
        self.percentile(50)
    }
}

pub fn timed<T>(job: impl FnOnce() -> T) -> (T, Duration) {
    let start = Instant::now();
    (job(), start.elapsed())
}

/// After one round to warm up, runs the sides in rounds, each in a new order, for `time`.
pub fn compare<const N: usize>(sides: [Side; N], time: Duration) -> [Samples; N] {
    compare_in_rounds(sides, time, MIN_ROUNDS)
}

/// The same for any number of sides.
pub fn compare_all<'a>(sides: impl IntoIterator<Item = Side<'a>>, time: Duration) -> Vec<Samples> {
    let mut sides = Vec::from_iter(sides);
    let mut samples = Vec::from_iter(sides.iter().map(Side::no_samples));
    sample(&mut sides, &mut samples, time, MIN_ROUNDS);
    samples
}

/// The same as [`compare`], with another minimum of rounds.
pub fn compare_in_rounds<const N: usize>(
    mut sides: [Side; N],
    time: Duration,
    min_rounds: usize,
) -> [Samples; N] {
    let mut samples = sides.each_ref().map(Side::no_samples);
    sample(&mut sides, &mut samples, time, min_rounds);
    samples
}

fn sample(sides: &mut [Side], samples: &mut [Samples], time: Duration, min_rounds: usize) {
    for side in sides.iter_mut().filter(|side| !side.slow) {
        (side.run)();
    }
    let mut order: Vec<_> = sides.iter_mut().zip(&mut *samples).collect();
    let mut spent = Duration::ZERO;
    for round in 1.. {
        let share = |rounds: usize| round as f64 / rounds as f64;
        let progress = spent.div_duration_f64(time).max(share(MAX_ROUNDS)).min(share(min_rounds));
        let slow_samples_due = 1 + (progress.min(1.0) * (SLOW_SAMPLES - 1) as f64) as usize;
        order.shuffle(&mut rand::rng());
        for (side, samples) in &mut order {
            if !side.slow {
                let (sample, with_check) = timed(&mut side.run);
                samples.times.push(sample);
                spent += with_check;
            } else if samples.count() < slow_samples_due {
                samples.times.push((side.run)());
            }
        }
        if progress >= 1.0 {
            break;
        }
    }
    samples.iter_mut().for_each(|samples| samples.times.sort());
}

/// By nearest rank, of figures that are no times.
pub fn median(figures: impl IntoIterator<Item = f64>) -> f64 {
    let mut figures = Vec::from_iter(figures);
    figures.sort_by(f64::total_cmp);
    figures[figures.len().div_ceil(2) - 1]
}
