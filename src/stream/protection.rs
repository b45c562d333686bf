//! The streams that Vitess has in hand. Their tags may change, and nothing else.

use super::{Column, Stream};
use crate::cluster::WorkflowKey;

/// Why a stream is protected.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Protection {
    Frozen,
    Cutover,
    OnlineDdl,
    AtomicCopy,
    Vdiff,
    LookupIndex,
    StopPosition,
}

const LOOKUP_INDEX: i64 = 2;
const ONLINE_DDL: i64 = 5;
const ATOMIC_COPY: i64 = 2;

/// [`Protection::of`] as a condition for a tablet's own UPDATE, which closes the gap between the
/// proxy's COMMIT and the reload. It has the marks that can appear in that gap; a workflow's name
/// and type never change.
pub(crate) const UNPROTECTED: &str = "ifnull(stop_pos, '') = '' \
    and lower(convert(ifnull(message, '') using latin1)) not in ('frozen', 'stopped for cutover', \
    'for cutover', 'synchronizing for cutover', 'for vdiff', 'synchronizing for vdiff', \
    'stopped for online ddl cutover')";

impl Protection {
    /// The protection that a stream's own row shows.
    pub fn of(stream: &Stream) -> Option<Self> {
        let message = stream.bytes(Column::Message).to_ascii_lowercase();
        let workflow_type = stream.number(Column::WorkflowType);
        let atomic = stream.number(Column::WorkflowSubType) == ATOMIC_COPY;
        Some(match &message[..] {
            b"frozen" => Self::Frozen,
            b"stopped for cutover" | b"for cutover" | b"synchronizing for cutover" => Self::Cutover,
            b"stopped for online ddl cutover" => Self::OnlineDdl,
            _ if workflow_type == ONLINE_DDL => Self::OnlineDdl,
            _ if is_migration_id(stream.bytes(Column::Workflow)) => Self::OnlineDdl,
            _ if atomic && stream.copying => Self::AtomicCopy,
            b"for vdiff" | b"synchronizing for vdiff" => Self::Vdiff,
            b"stopped after copy." if workflow_type == LOOKUP_INDEX => Self::LookupIndex,
            _ if !stream.bytes(Column::StopPos).is_empty() => Self::StopPosition,
            _ => return None,
        })
    }

    /// The protection that a stream extends to its whole workflow.
    pub fn of_workflow(stream: &Stream) -> Option<(WorkflowKey, Self)> {
        let protection =
            Self::of(stream).filter(|it| matches!(it, Self::Frozen | Self::Cutover))?;
        Some((stream.workflow_key(), protection))
    }

    /// The value of the `protected` column.
    pub fn name(self) -> &'static str {
        match self {
            Self::Frozen => "frozen",
            Self::Cutover => "cutover",
            Self::OnlineDdl => "online ddl",
            Self::AtomicCopy => "atomic copy",
            Self::Vdiff => "vdiff",
            Self::LookupIndex => "lookup index",
            Self::StopPosition => "stop position",
        }
    }

    /// The command or event that ends the protection, for a refusal to name.
    pub fn release(self) -> &'static str {
        match self {
            Self::Frozen => "vtctldclient MoveTables or Reshard complete, or reversetraffic",
            Self::Cutover => "the end of vtctldclient MoveTables or Reshard switchtraffic",
            Self::OnlineDdl => "vtctldclient OnlineDDL complete or cancel",
            Self::AtomicCopy => "the end of the copy, or vtctldclient MoveTables cancel",
            Self::Vdiff => "the end of the snapshot, or vtctldclient VDiff stop",
            Self::LookupIndex => "vtctldclient LookupVindex externalize or cancel",
            Self::StopPosition => "the end of the vtctldclient VDiff or switchtraffic that set it",
        }
    }
}

/// Whether a workflow is named as Online DDL names its own: 8_4_4_4_12 hex digits.
fn is_migration_id(name: &[u8]) -> bool {
    name.split(|byte| *byte == b'_').map(<[u8]>::len).eq([8, 4, 4, 4, 12])
        && name.iter().all(|byte| byte.is_ascii_hexdigit() || *byte == b'_')
}
