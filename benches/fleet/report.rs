//! The results as Markdown: printed as they come, and on request put into the manual.

use std::fmt::{self, Display};
use std::fs;
use std::path::Path;

use crate::support::mysql;
use crate::timing::Samples;

const BEGIN: &str = "<!-- scripts/bench --write replaces everything from here -->\n";
const END: &str = "<!-- to here -->\n";

pub struct Report(String);

impl Report {
    /// Opens with what the figures were taken on.
    pub fn begin(sync: bool) -> Self {
        let cores = std::thread::available_parallelism().unwrap();
        let memory = proc_value("meminfo", "MemTotal:");
        let memory = memory.trim_end_matches(" kB").parse::<f64>().unwrap() / f64::from(1 << 20);
        let server = vrproxy::sandbox::Installation::at(mysql().program()).unwrap();
        let pins = include_str!("../../tools/go.mod").split_once("vitess.io/vitess v0.").unwrap().1;
        let lines = [
            format!("- Machine: {}, {cores} cores, {memory:.0} GiB.", processor()),
            format!("- Load average before the run: {}.", &proc_value("loadavg", "")[..4]),
            format!("- One write and fsync in the temporary folder: {} ms.", figure(fsync())),
            format!(
                "- MySQL {}, whose commits {} for the disk; Vitess {}.",
                server.version(),
                if sync { "wait" } else { "do not wait" },
                pins.split_whitespace().next().unwrap().replacen('.', ".0.", 1),
            ),
        ];
        let mut text = lines.join("\n") + "\n";
        if cfg!(debug_assertions) {
            text += "- **A debug build: the times mean nothing.**\n";
        }
        print!("{text}");
        Self(text)
    }

    pub fn add(&mut self, tables: Vec<Table>) {
        for table in tables.iter().filter(|table| !table.lines.is_empty()) {
            print!("{table}");
            self.0 += &table.to_string();
        }
    }

    /// Replaces what stands between the page's markers.
    pub fn write(&self, page: &Path) {
        let text = fs::read_to_string(page).unwrap();
        let (before, rest) = text.split_once(BEGIN).expect("the page has lost its first marker");
        let (_, after) = rest.split_once(END).expect("the page has lost its second marker");
        fs::write(page, format!("{before}{BEGIN}\n{}\n{END}{after}", self.0)).unwrap();
    }
}

/// What follows `key` on a line of a file under `/proc`.
pub fn proc_value(file: &str, key: &str) -> String {
    let text = fs::read_to_string(Path::new("/proc").join(file)).unwrap();
    text.lines().find_map(|line| line.strip_prefix(key)).unwrap_or_default().trim().into()
}

fn processor() -> String {
    format!("{} {}", proc_value("cpuinfo", "model name\t:"), std::env::consts::ARCH)
}

/// The median, in milliseconds. The journal pays it for every write.
fn fsync() -> f64 {
    use std::os::unix::fs::FileExt;
    let file = tempfile::tempfile().unwrap();
    let write = || file.write_all_at(&[1; 4096], 0).and_then(|()| file.sync_all()).unwrap();
    let mut times: Vec<_> = (0..51).map(|_| crate::timing::timed(write).1).collect();
    times.sort();
    times[times.len() / 2].as_secs_f64() * 1e3
}

/// What the median of vrproxy should be, beside that of another side.
#[derive(Clone, Copy)]
pub enum Target {
    None,
    AtMost(f64),
    Faster(f64),
}

pub struct Table {
    title: &'static str,
    heading: Vec<String>,
    lines: Vec<Vec<String>>,
}

impl Table {
    pub fn new(title: &'static str, heading: impl IntoIterator<Item = impl Display>) -> Self {
        let heading = heading.into_iter().map(|cell| cell.to_string()).collect();
        Self { title, heading, lines: Vec::new() }
    }

    /// A table for [`Self::compare`], whose first column says what the case is.
    pub fn of_times(title: &'static str, case: &str) -> Self {
        Self::new(
            title,
            [case, "side", "runs", "median ms", "p99 ms", "vrproxy is", "target", "met"],
        )
    }

    pub fn line(&mut self, cells: impl IntoIterator<Item = String>) {
        let mut cells: Vec<_> = cells.into_iter().collect();
        cells.resize(self.heading.len(), String::new());
        self.lines.push(cells);
    }

    /// Adds a line for vrproxy, and one for each side that it is compared with.
    pub fn compare(&mut self, case: impl Display, own: &Samples, others: &[(&Samples, Target)]) {
        let times = |case: String, side: &Samples| {
            let (median, p99) = (figure(side.median()), figure(side.percentile(99)));
            [case, side.name.into(), side.count().to_string(), median, p99]
        };
        self.line(times(case.to_string(), own));
        for (other, target) in others {
            let ratio = own.median() / other.median();
            let longer = format!("{} × as long", figure(ratio));
            let faster = format!("{} × as fast", figure(1.0 / ratio));
            let judged = match *target {
                Target::None => vec![if ratio < 1.0 { faster } else { longer }],
                Target::AtMost(most) => vec![longer, format!("at most {most}"), met(ratio <= most)],
                Target::Faster(least) => {
                    vec![faster, format!("at least {least}"), met(ratio * least < 1.0)]
                }
            };
            self.line(times(String::new(), other).into_iter().chain(judged));
        }
    }
}

impl Display for Table {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let all = || [&self.heading].into_iter().chain(&self.lines);
        let width = |at: usize| all().map(|line| line[at].chars().count()).fold(3, usize::max);
        let widths: Vec<_> = (0..self.heading.len()).map(width).collect();
        let rule = widths.iter().map(|width| "-".repeat(*width)).collect();
        writeln!(out, "\n### {}\n", self.title)?;
        for line in [&self.heading, &rule].into_iter().chain(&self.lines) {
            line.iter()
                .zip(&widths)
                .try_for_each(|(cell, width)| write!(out, "| {cell:width$} "))?;
            writeln!(out, "|")?;
        }
        Ok(())
    }
}

pub fn met(met: bool) -> String {
    if met { "yes" } else { "**no**" }.into()
}

/// With three significant digits.
pub fn figure(number: f64) -> String {
    let decimals = [100.0, 10.0, 1.0].iter().filter(|least| number.abs() < **least).count();
    format!("{number:.decimals$}")
}
