//! What `vrproxy check` prints: a line for each thing tried, and under it what is wrong.

use std::fmt;

/// The outcome of a check.
#[derive(Debug)]
pub(crate) struct Report(pub(super) Vec<ReportSection>);

impl Report {
    /// Whether there is no fault. There may be warnings.
    pub fn is_ok(&self) -> bool {
        self.total(Severity::ShardFault) == 0
    }

    fn total(&self, severity: Severity) -> usize {
        let findings = self.0.iter().flat_map(|section| &section.findings);
        findings.filter(|finding| finding.severity == severity).count()
    }
}

/// One shard or server.
#[derive(Debug)]
pub(super) struct ReportSection {
    subject: String,
    notes: Vec<String>,
    findings: Vec<Remark>,
}

impl ReportSection {
    pub fn new(subject: String) -> Self {
        Self { subject, notes: Vec::new(), findings: Vec::new() }
    }

    /// Adds a fact to the section's first line.
    pub fn note(&mut self, fact: impl Into<String>) {
        self.notes.push(fact.into());
    }

    /// Something that makes statements fail, or the proxy unsafe.
    pub fn fault(&mut self, text: impl Into<String>) {
        self.add(Severity::ShardFault, text.into(), Vec::new());
    }

    /// A fault, with the SQL that mends it.
    pub fn fault_mended_by(&mut self, text: impl Into<String>, statements: Vec<String>) {
        self.add(Severity::ShardFault, text.into(), statements);
    }

    /// Something that limits the proxy, and may be meant.
    pub fn warning(&mut self, text: impl Into<String>) {
        self.add(Severity::Warning, text.into(), Vec::new());
    }

    /// A warning, with the SQL that mends it.
    pub fn warning_mended_by(&mut self, text: impl Into<String>, statements: Vec<String>) {
        self.add(Severity::Warning, text.into(), statements);
    }

    fn add(&mut self, severity: Severity, text: String, statements: Vec<String>) {
        self.findings.push(Remark { severity, text, statements });
    }
}

#[derive(Debug)]
struct Remark {
    severity: Severity,
    text: String,
    statements: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Severity {
    Warning,
    ShardFault,
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for ReportSection { subject, notes, findings } in &self.0 {
            let verdict = match findings.iter().map(|finding| finding.severity).max() {
                None => "ok",
                Some(Severity::Warning) => "warning",
                Some(Severity::ShardFault) => "FAULT",
            };
            write!(f, "{verdict:<8}{subject}")?;
            if !notes.is_empty() {
                write!(f, ": {}", notes.join(", "))?;
            }
            writeln!(f)?;
            for finding in findings {
                writeln!(f, "        - {}", printable(&finding.text))?;
                for statement in &finding.statements {
                    writeln!(f, "            {}", printable(statement))?;
                }
            }
        }
        let (faults, warnings) = (self.total(Severity::ShardFault), self.total(Severity::Warning));
        write!(f, "{}, {}.", count(faults, "fault"), count(warnings, "warning"))
    }
}

/// Findings quote servers, whose text must not pose as a line of the report.
pub(crate) fn printable(text: &str) -> String {
    text.replace(char::is_control, " ")
}

/// `1 shard`, `2 shards`.
pub(super) fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}
