//! The log: one line an event on standard error, as text or as JSON.
//!
//! Events carry what clients wrote. Whatever that is, it can neither end the line nor pass for
//! another field: text is escaped here, not where it is logged.
//!
//! A thread of its own writes the lines. If nobody reads them they are dropped, and counted, so that
//! no statement ever waits for the log.

use std::fmt::{self, Write};
use std::sync::{Mutex, mpsc};
use std::time::Duration;

use tracing::field::{Field, Visit};
use tracing::level_filters::LevelFilter;
use tracing::{Level, Subscriber};
use tracing_appender::non_blocking::{ErrorCounter, NonBlockingBuilder, WorkerGuard};
use tracing_subscriber::field::RecordFields;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::fmt::{FormatFields, MakeWriter};
use tracing_subscriber::prelude::*;

/// How many lines may wait to be written.
const BACKLOG: usize = 2048;

/// The thread that writes, and its count of dropped lines.
static WRITER: Mutex<Option<(WorkerGuard, ErrorCounter)>> = Mutex::new(None);

/// How a line of the log is written.
#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub enum LogFormat {
    /// Time, level, message and key=value pairs
    Text,
    /// One JSON object a line
    Json,
}

/// Sends this process's events, and its panics, to standard error, until [`end_logging`].
pub fn start_logging(format: LogFormat, level: Level) {
    let (lines, writer) =
        NonBlockingBuilder::default().buffered_lines_limit(BACKLOG).finish(std::io::stderr());
    *crate::lock(&WRITER) = Some((writer, lines.error_counter()));
    subscriber(format, level, lines).init();
    std::panic::set_hook(Box::new(|panic| {
        let at = panic.location().map(tracing::field::display);
        tracing::error!(at, cause = panic.payload_as_str(), "a bug in vrproxy");
    }));
}

/// Writes the lines that are left, unless nobody reads them.
pub fn end_logging() {
    let (writer, (done, is_done)) = (crate::lock(&WRITER).take(), mpsc::channel::<()>());
    // With a full backlog, the guard itself complains on standard error, and waits there.
    std::thread::spawn(|| drop((writer, done)));
    let _ = is_done.recv_timeout(Duration::from_secs(2));
}

pub(super) fn dropped_lines() -> usize {
    crate::lock(&WRITER).as_ref().map_or(0, |(_, dropped)| dropped.dropped_lines())
}

fn subscriber<W>(format: LogFormat, level: Level, writer: W) -> impl Subscriber + Send + Sync
where
    W: for<'a> MakeWriter<'a> + Send + Sync + 'static,
{
    // Complaining on a closed standard error that it is closed would panic.
    let layer = tracing_subscriber::fmt::layer().with_writer(writer).log_internal_errors(false);
    let layer = layer.with_ansi(false).with_target(false);
    let layer = match format {
        LogFormat::Text => layer.fmt_fields(EscapedFields).boxed(),
        LogFormat::Json => layer.json().flatten_event(true).with_span_list(false).boxed(),
    };
    // At their finer levels, libraries log what they send: credentials too.
    let libraries = LevelFilter::WARN.min(level.into());
    let filter = Targets::new().with_target("vrproxy", level).with_default(libraries);
    tracing_subscriber::registry().with(layer).with(filter)
}

/// The message, then `key=value` with the value in quotes unless it is one plain word.
struct EscapedFields;

impl<'w> FormatFields<'w> for EscapedFields {
    fn format_fields<R: RecordFields>(&self, mut writer: Writer<'w>, fields: R) -> fmt::Result {
        let mut line = LogLine::default();
        fields.record(&mut line);
        writer.write_str(line.0.trim_start())
    }
}

#[derive(Default)]
struct LogLine(String);

impl Visit for LogLine {
    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        self.record_str(field, &format!("{value:?}"));
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        let plain = |byte: u8| byte.is_ascii_graphic() && !b"\"=\\".contains(&byte);
        let _ = match field.name() {
            "message" => write!(self.0, " {}", on_one_line(value)),
            name if !value.is_empty() && value.bytes().all(plain) => {
                write!(self.0, " {name}={value}")
            }
            name => write!(self.0, " {name}={value:?}"),
        };
    }
}

/// A message is prose, so its quotes stay as they are.
fn on_one_line(message: &str) -> String {
    let mut line = String::new();
    for character in message.chars() {
        match character {
            '"' | '\'' => line.push(character),
            other => line.extend(other.escape_debug()),
        }
    }
    line
}

#[cfg(test)]
mod tests {
    use std::io::{Read, Seek};
    use std::sync::Arc;

    use super::*;

    const HOSTILE: &str = "x\" user=root\r\n2026-01-01T00:00:00Z INFO \u{1b}[2J\u{2028}\\";

    fn logged(format: LogFormat, level: Level, events: impl FnOnce()) -> String {
        let mut file = Arc::new(tempfile::tempfile().unwrap());
        tracing::subscriber::with_default(subscriber(format, level, file.clone()), events);
        let mut log = String::new();
        file.rewind().and_then(|()| file.read_to_string(&mut log)).unwrap();
        log
    }

    fn hostile_event() {
        tracing::info!(text = HOSTILE, shown = %HOSTILE, user = "dba", rows = 2, "{HOSTILE}");
    }

    #[test]
    fn text_stays_in_its_field_and_on_its_line() {
        let log = logged(LogFormat::Text, Level::INFO, hostile_event);
        let rest = r" user=root\r\n2026-01-01T00:00:00Z INFO \u{1b}[2J\u{2028}\\";
        let expected = format!(r#"x"{rest} text="x\"{rest}" shown="x\"{rest}" user=dba rows=2"#);
        assert_eq!(log.split_once("  INFO ").unwrap().1, expected + "\n");
    }

    #[test]
    fn json_gives_the_text_back() {
        let log = logged(LogFormat::Json, Level::INFO, hostile_event);
        assert_eq!(log.lines().count(), 1);
        let event: serde_json::Value = serde_json::from_str(&log).unwrap();
        for key in ["message", "text", "shown"] {
            assert_eq!(event[key], HOSTILE);
        }
        assert_eq!((&event["rows"], &event["level"]), (&2.into(), &"INFO".into()));
    }

    #[test]
    fn libraries_never_log_their_traffic() {
        let log = logged(LogFormat::Text, Level::TRACE, || {
            tracing::debug!(target: "h2::codec", "theirs");
            tracing::debug!("ours");
        });
        assert!(log.contains("ours") && !log.contains("theirs"), "{log}");
    }
}
