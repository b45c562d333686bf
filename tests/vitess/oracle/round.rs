//! One migration, from its first row to its last switch.

use std::fmt::{self, Display};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use crate::habits::{self, Habit};
use crate::mishaps;
use crate::shop::mishaps::Setting;
use crate::shop::{Ids, Migration, Mishap, Plan, Reach, Shop};

/// For how long the proxy is given the chance to say `ready` after each step.
const WATCH: Duration = Duration::from_secs(3);

pub struct Round {
    seed: u64,
    setting: Setting,
    /// Whether the application writes to the first table all the while.
    is_busy: bool,
    /// Each mishap, and what the operator does before noticing it.
    blows: Vec<(Mishap, Vec<Habit>)>,
}

impl Round {
    /// Seeds in a row begin with each mishap in turn.
    pub fn draw(seed: u64) -> Self {
        let mut random = StdRng::seed_from_u64(seed);
        let first = mishaps::ALL[seed as usize % mishaps::ALL.len()];
        let settings = std::iter::repeat_with(|| Setting {
            ids: *[Ids::Given, Ids::AutoIncrement, Ids::Sequence].choose(&mut random).unwrap(),
            is_switched: random.random_ratio(1, 3),
        });
        let setting = { settings }.find(|it| (first.applies)(*it)).unwrap();
        let second =
            mishaps::ALL.choose(&mut random).copied().filter(|_| random.random_ratio(1, 3));
        let is_busy = random.random();
        let with_habits = |mishap| {
            let count = random.random_range(0..=2);
            (mishap, habits::ALL.sample(&mut random, count).copied().collect())
        };
        // The same one twice would find its work done.
        let second = second.filter(|it| it.name != first.name);
        let blows = std::iter::once(first).chain(second).map(with_habits).collect();
        Self { seed, setting, is_busy, blows }
    }

    /// Returns how many switches were made, all of them safely; or the first fault.
    pub fn run(&self) -> Result<u64, String> {
        let reach = self.blows.iter().map(|(mishap, _)| mishap.reach).max().unwrap();
        let plan = Plan { reach, ids: self.setting.ids, ..Plan::TWO_TABLES };
        let mut it = Migration::copied(&format!("round{}", self.seed), plan);
        // With the monitor, and the default limits.
        it.proxy = it.shop.config().unset("monitor").unset("limits").start();
        let (application, table) = (it.application.clone(), it.first_table().to_owned());
        let mut trial = Trial { it, start: Instant::now(), switches: 0, is_spoilt: false };
        let outcome = std::thread::scope(|scope| {
            let (_running, stopped) = mpsc::channel::<()>();
            if self.is_busy {
                let pause = Duration::from_millis(200);
                scope.spawn(move || {
                    while stopped.recv_timeout(pause) == Err(RecvTimeoutError::Timeout) {
                        // It is refused in a switch, and while a tablet is down.
                        _ = application.write(&table);
                    }
                });
            }
            trial.run(self).inspect_err(|fault| trial.say(&format!("FAULT {fault}")))
        });
        let Trial { it, switches, is_spoilt, .. } = trial;
        drop(it);
        if is_spoilt {
            Shop::discard();
        }
        outcome.map(|()| switches)
    }
}

impl Display for Round {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let direction = if self.setting.is_switched { "the way back" } else { "the way there" };
        let load = if self.is_busy { "busy" } else { "idle" };
        write!(f, "{direction}, {load}, ids: {:?}", self.setting.ids)
    }
}

struct Trial {
    it: Migration,
    start: Instant,
    switches: u64,
    /// Whether a mishap of the cluster was left as it is.
    is_spoilt: bool,
}

impl Trial {
    fn run(&mut self, round: &Round) -> Result<(), String> {
        self.leave_alone();
        if round.setting.is_switched {
            self.switch("nothing")?;
            self.leave_alone();
        }
        let mut story = Vec::new();
        for (mishap, habits) in &round.blows {
            if !(mishap.applies)(Setting { is_switched: self.it.is_switched(), ..round.setting }) {
                continue;
            }
            self.say(mishap.name);
            story.push(mishap.name);
            (mishap.strike)(&mut self.it);
            std::thread::sleep(mishap.grace);
            let mut habits = habits.iter();
            while !self.says_ready() {
                let Some(habit) = habits.next() else {
                    self.say("it is mended");
                    story.push("it is mended");
                    (mishap.mend)(&mut self.it);
                    self.leave_alone();
                    break;
                };
                self.say(habit.name);
                story.push(habit.name);
                (habit.act)(&mut self.it);
            }
            if story.last() != Some(&"it is mended") {
                // A mend is for the direction that the mishap struck, and the switch turns that round.
                self.is_spoilt = mishap.reach == Reach::Cluster;
                break;
            }
        }
        self.switch(&story.join("; "))
    }

    /// Does what remains to do for a sound workflow. It must then become ready.
    fn leave_alone(&mut self) {
        habits::settle(&self.it);
        self.it.verify();
        self.it.assert_ready();
        self.say("ready, with no problem");
    }

    fn says_ready(&self) -> bool {
        let start = Instant::now();
        loop {
            let (ready, why_not) = match self.it.try_progress() {
                Ok(progress) => (progress.ready, progress.blockers),
                // A proxy that starts while vtctld is down knows no shards.
                Err(failure) if failure.code == 1429 => (false, failure.message),
                Err(failure) => panic!("{failure:?}"),
            };
            if ready || start.elapsed() > WATCH {
                self.say(&format!("    ready {}  {why_not:.300}", u8::from(ready)));
                return ready;
            }
            std::thread::sleep(Duration::from_millis(100));
        }
    }

    fn switch(&mut self, story: &str) -> Result<(), String> {
        self.it.switch_safely().map_err(|harm| format!("ready after [{story}], and {harm}"))?;
        self.switches += 1;
        self.say("switched safely");
        Ok(())
    }

    fn say(&self, what: &str) {
        println!("  {:4} s  {what}", self.start.elapsed().as_secs());
    }
}
