//! The streams that Vitess is at work on, or has frozen. Their tags may always change.

use super::{Column, Stream, WorkflowType};

/// Why a stream is protected.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Protection {
    Frozen,
    Cutover,
    OnlineDdl,
    AtomicCopy,
    /// A reload would wait for the ALTER, and hold up every workflow of the tablet meanwhile.
    IndexBuild,
    VdiffSnapshot,
    LookupIndex,
    /// The proxy is merging its workflow with others. That rules out all but tags and a stop.
    Merge,
    StopPosition,
    Locked,
    /// A VDiff that is under way. It starts the workflow after each table's snapshot, and so rules
    /// out only a stop.
    Vdiff,
}

const ATOMIC_COPY: i64 = 2;

/// How a `stop_pos` ends that a merge has set. It is an empty range of GTIDs, so it leaves the position
/// as it is, and unlike a message it outlasts a start by `vtctldclient`.
pub(crate) const MERGE_MARK: &str = ",76727072-6f78-7900-0000-6d6572676500:1-0";

/// [`Protection::of`] as a condition for a tablet's own UPDATE, which closes the gap between the
/// proxy's COMMIT and the reload. It has the marks that can appear in that gap; a workflow's name
/// and type never change.
pub(crate) fn unprotected() -> String {
    format!(
        "(ifnull(stop_pos, '') = '' or stop_pos like '%{MERGE_MARK}') \
         and lower(convert(ifnull(message, '') using latin1)) not in ('frozen', 'stopped for cutover', \
         'for cutover', 'synchronizing for cutover', 'for vdiff', 'synchronizing for vdiff', \
         'stopped for online ddl cutover')"
    )
}

impl Protection {
    /// The protection that a stream's own shard shows, and that rules out every change but of tags.
    pub fn of(stream: &Stream) -> Option<Self> {
        let message = stream.bytes(Column::Message).to_ascii_lowercase();
        let atomic = stream.number(Column::WorkflowSubType) == ATOMIC_COPY;
        Some(match &message[..] {
            _ if stream.is_frozen() => Self::Frozen,
            b"stopped for cutover" | b"for cutover" | b"synchronizing for cutover" => Self::Cutover,
            b"stopped for online ddl cutover" => Self::OnlineDdl,
            _ if stream.is_of_type(WorkflowType::OnlineDdl) => Self::OnlineDdl,
            _ if is_migration_id(stream.bytes(Column::Workflow)) => Self::OnlineDdl,
            _ if atomic && stream.copying => Self::AtomicCopy,
            _ if stream.indexed_table.is_some() => Self::IndexBuild,
            b"for vdiff" | b"synchronizing for vdiff" => Self::VdiffSnapshot,
            b"stopped after copy." if stream.is_of_type(WorkflowType::LookupIndex) => {
                Self::LookupIndex
            }
            _ if stream.is_fenced() => Self::Merge,
            _ if !stream.bytes(Column::StopPos).is_empty() => Self::StopPosition,
            _ => return None,
        })
    }

    /// Whether it holds for a whole workflow if one stream shows it.
    pub fn covers_workflow(self) -> bool {
        matches!(self, Self::Frozen | Self::Cutover | Self::Vdiff)
    }

    /// Whether Vitess may start the stream when it is done, though its row says Stopped now.
    pub fn may_restart(self) -> bool {
        use Protection::*;
        matches!(self, Cutover | VdiffSnapshot | StopPosition | Locked | Vdiff)
    }

    /// Whether [`unprotected`] keeps a reload from a stream that has it. The others may well come
    /// of a start that has worked.
    pub fn blocks_reload(self) -> bool {
        use Protection::*;
        matches!(self, Frozen | Cutover | OnlineDdl | VdiffSnapshot | StopPosition)
    }

    /// The value of the `protected` column.
    pub fn name(self) -> &'static str {
        match self {
            Self::Frozen => "frozen",
            Self::Cutover => "cutover",
            Self::OnlineDdl => "online ddl",
            Self::AtomicCopy => "atomic copy",
            Self::IndexBuild => "index build",
            Self::VdiffSnapshot | Self::Vdiff => "vdiff",
            Self::Locked => "locked",
            Self::LookupIndex => "lookup index",
            Self::Merge => "merge",
            Self::StopPosition => "stop position",
        }
    }

    /// The command or event that ends the protection, for a refusal to name.
    pub fn release(self) -> &'static str {
        match self {
            Self::Frozen => "vtctldclient MoveTables or Reshard complete, or reversetraffic",
            Self::Cutover => "the end of switchtraffic, reversetraffic, complete or cancel",
            Self::OnlineDdl => "vtctldclient OnlineDDL complete or cancel",
            Self::AtomicCopy => "the end of the copy, or vtctldclient MoveTables cancel",
            Self::IndexBuild => "the end of the ALTER TABLE",
            Self::VdiffSnapshot | Self::Vdiff => {
                "the end of the VDiff, or WORKFLOW ... VDIFF STOP, or vtctldclient VDiff stop"
            }
            Self::Locked => "the end of the command that holds the lock",
            Self::LookupIndex => "vtctldclient LookupVindex externalize or cancel",
            Self::Merge => "the end of the MERGE, which vrproxy.changes lists as pending",
            Self::StopPosition => "the end of the vtctldclient VDiff or switchtraffic that set it",
        }
    }
}

/// Whether a workflow is named as Online DDL names its own: 8_4_4_4_12 hex digits.
pub(crate) fn is_migration_id(name: &[u8]) -> bool {
    name.split(|byte| *byte == b'_').map(<[u8]>::len).eq([8, 4, 4, 4, 12])
        && name.iter().all(|byte| byte.is_ascii_hexdigit() || *byte == b'_')
}
