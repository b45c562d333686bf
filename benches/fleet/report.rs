//! The results as Markdown. Every table is printed; on request the headline ratios go into the manual.

use std::collections::HashMap;
use std::fmt::{self, Display};
use std::fs;
use std::path::Path;

use crate::support::mysql;
use crate::timing::Samples;

const BEGIN: &str = "<!-- scripts/bench --write replaces everything from here -->\n";
const END: &str = "<!-- to here -->\n";

/// The comparisons that the manual shows: a table's title, and sides in it.
const HEADLINES: [(&str, &[&str]); 9] = [
    ("Tag a workflow", &["floor", "bare protocol", "shell loop"]),
    ("Select five columns", &["floor", "driver alone"]),
    ("Select five columns with GROUP BY", &["floor"]),
    ("Select one stream by its key", &["direct query"]),
    ("Tag, with 5 ms to each shard", &["floor"]),
    ("Select, with 5 ms to each shard", &["floor"]),
    ("Tag a workflow, on Vitess", &["vtctlclient"]),
    ("List streams, on Vitess", &["warm GetWorkflows"]),
    ("Stop a workflow, on Vitess", &["warm WorkflowUpdate"]),
];
/// The fleets that it shows them for.
const HEADLINE_FLEETS: [&str; 5] = ["2 × 1", "2 × 128", "32 × 1", "128 × 1", "128 × 128"];

pub struct Report {
    /// The lines that describe the machine.
    machine: String,
    tables: Vec<Table>,
    /// The results that are one line each. The manual shows them all.
    figures: Table,
}

impl Report {
    /// Prints what the figures are taken on.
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
        let figures = Table::new("Memory, load and scale", ["what", "measured"]);
        Self { machine: text, tables: Vec::new(), figures }
    }

    pub fn add(&mut self, tables: Vec<Table>) {
        for table in tables.into_iter().filter(|table| !table.lines.is_empty()) {
            print!("{table}");
            self.tables.push(table);
        }
    }

    pub fn figure(&mut self, what: &str, measured: String) {
        eprintln!("  {what}: {measured}");
        self.figures.line([what.to_owned(), measured]);
    }

    pub fn end(&self) {
        if !self.figures.lines.is_empty() {
            print!("{}", self.figures);
        }
    }

    /// Puts the machine and the headline ratios between the page's markers.
    pub fn write(&self, page: &Path) {
        let text = fs::read_to_string(page).unwrap();
        let (before, rest) = text.split_once(BEGIN).expect("the page has lost its first marker");
        let (_, after) = rest.split_once(END).expect("the page has lost its second marker");
        let results = format!("{}{}{}", self.machine, self.headlines(), self.figures);
        fs::write(page, format!("{before}{BEGIN}\n{results}\n{END}{after}")).unwrap();
    }

    fn headlines(&self) -> Table {
        let heading = ["work", "beside"].into_iter().chain(HEADLINE_FLEETS);
        let mut headlines = Table::new("How long vrproxy takes", heading);
        for (title, sides) in HEADLINES {
            let table = self.tables.iter().find(|table| table.title == title).expect(title);
            for &side in sides {
                let ratio = |fleet: &str| table.ratios.get(&(fleet.to_owned(), side)).cloned();
                let ratios = HEADLINE_FLEETS.map(ratio);
                assert!(ratios.iter().any(Option::is_some), "{title} has no side {side}");
                let names = [title, side].map(String::from);
                headlines.line(names.into_iter().chain(ratios.map(Option::unwrap_or_default)));
            }
        }
        headlines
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

pub struct Table {
    title: &'static str,
    heading: Vec<String>,
    lines: Vec<Vec<String>>,
    /// The ratios that [`Self::compare`] has found, by case and side.
    ratios: HashMap<(String, &'static str), String>,
}

impl Table {
    pub fn new(title: &'static str, heading: impl IntoIterator<Item = impl Display>) -> Self {
        let heading = heading.into_iter().map(|cell| cell.to_string()).collect();
        Self { title, heading, lines: Vec::new(), ratios: HashMap::new() }
    }

    /// A table for [`Self::compare`], whose first column says what the case is.
    pub fn of_times(title: &'static str, case: &str) -> Self {
        Self::new(title, [case, "side", "runs", "median ms", "p99 ms", "vrproxy is"])
    }

    pub fn line(&mut self, cells: impl IntoIterator<Item = String>) {
        let mut cells: Vec<_> = cells.into_iter().collect();
        cells.resize(self.heading.len(), String::new());
        self.lines.push(cells);
    }

    /// Adds a line for vrproxy, which comes first, and one for each side that it is compared with.
    pub fn compare<'a>(
        &mut self,
        case: impl Display,
        sides: impl IntoIterator<Item = &'a Samples>,
    ) {
        let mut others = sides.into_iter();
        let own = others.next().expect("a comparison has sides");
        let times = |case: String, side: &Samples| {
            let (median, p99) = (figure(side.median()), figure(side.percentile(99)));
            [case, side.name.into(), side.count().to_string(), median, p99]
        };
        self.line(times(case.to_string(), own));
        for other in others {
            let ratio = own.median() / other.median();
            let ratio = match ratio < 1.0 {
                true => format!("{} × as fast", figure(1.0 / ratio)),
                false => format!("{} × as long", figure(ratio)),
            };
            self.line(times(String::new(), other).into_iter().chain([ratio.clone()]));
            self.ratios.insert((case.to_string(), other.name), ratio);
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

/// With three significant digits.
pub fn figure(number: f64) -> String {
    let decimals = [100.0, 10.0, 1.0].iter().filter(|least| number.abs() < **least).count();
    format!("{number:.decimals$}")
}
