//! The adapter around opensrv-mysql 0.7, and every workaround for a defect of that crate.
//!
//! The crate writes the result sets, rows, prepare responses, OKs and ERRs that a logged-in client
//! gets. The adapter changes only what is listed here. `tests/wire/defects.rs` checks the outcome.
//!
//! # Input: the crate reads [`stubs`], never a client's bytes
//!
//! - Its reader frees a packet that shares a read with the next one, has no size limit, keeps its
//!   largest buffer, and panics on frames that are out of order.
//! - Its login has a fixed salt, no `caching_sha2_password`, the wrong error number, and hides the
//!   client's capabilities. The proxy authenticates, and the crate accepts a stub.
//! - Its parameter parser misreads a repeated execution, and panics on short data.
//! - It closes the connection on SQL that is not UTF-8, and on an unknown statement id.
//! - It answers `SELECT @@max_allowed_packet` and `USE` itself.
//! - It answers OK to every command that it does not know, resets and changes of user included.
//! - With several statements in a query, it holds back the end of each result until the next one
//!   begins, and borrows the columns of all of them. Each statement gets a stub of its own.
//!
//! # Packets: the [`send_buffer`] applies [`corrections`]
//!
//! - EOF, and the OK that stands for it, have no status flags and no warning count.
//! - OK has no warning count, and its info has no length and must be UTF-8. The OK of a login, a
//!   ping or a change of database has no status flags.
//! - ERR takes only error numbers of MySQL 5, each with a fixed SQLSTATE.
//! - A column definition has no schema and no original names, and a fixed collation, length and
//!   scale. Names must be UTF-8, and the type `VECTOR` is unknown.
//! - `COM_FIELD_LIST` gets an OK. The adapter sends the header of a result set instead.
//! - It has no cursors. It writes a result set with no rows to open one, and for each fetch another,
//!   whose header is discarded.
//! - Each frame is a write of its own, and a packet that fills its last frame lacks the empty frame
//!   that must follow.
//!
//! # Rows: [`responses`] and [`values`]
//!
//! - Its encoders panic on a zero date or an unexpected sign, refuse a negative time, and print
//!   numbers otherwise than MySQL does.
//! - It refuses NULL in a `NOT NULL` column, which MySQL may send. It is not shown that flag.
//! - It cannot end a half-written row with an error. All values are checked before the first row.
//!
//! It has no writer for the responses to `COM_STATISTICS` and `COM_SET_OPTION`, or for an error
//! outside its command loop. Those go straight to the send buffer.

mod corrections;
pub(super) mod responses;
mod send_buffer;
mod stubs;
mod values;

use futures_util::Stream;
use opensrv_mysql::{AsyncMysqlIntermediary, AsyncMysqlShim};

use self::corrections::Correction;
pub(super) use self::corrections::{EofStyle, ResultStatus, Sequel};
pub(super) use self::send_buffer::{FULL_FRAME, SendBuffer};
pub(super) use self::stubs::Stub;
pub(super) use self::values::Protocol;
use super::Status;
use super::transport::Disconnect;

/// Runs the crate's command loop until `commands` ends. The client first gets an OK with this
/// status, which completes its login, reset or change of user.
pub(super) async fn run(
    shim: impl AsyncMysqlShim<SendBuffer, Error = Disconnect> + Send + Sync,
    commands: impl Stream<Item = Result<Stub, Disconnect>> + Send,
    buffer: SendBuffer,
    status: Status,
) -> Result<(), Disconnect> {
    buffer.correct(Correction::Discard); // The crate's greeting.
    responses::expect_plain_ok(&buffer, status);
    let reader = stubs::reader(commands, buffer.eof_style());
    AsyncMysqlIntermediary::run_on(shim, reader, buffer).await
}
