//! What can be done to a change that a [`super::Trap`] holds.

use super::{Phase, Rig, STOP, Step, Trap, WEAK};
use crate::support::Signal;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    /// SIGKILL. What the trap holds is lost.
    ProxyKilled,
    /// SIGSTOP.
    ProxyFrozen,
    /// SIGKILL.
    ShardKilled,
    /// `read_only`, as in a reparent.
    ShardDemoted,
    /// The link's connections break, which loses the statement or its answer. New ones work.
    ConnectionLost,
    /// The link's connections break, and new ones too.
    LinkCut,
    /// Nothing passes the link. What was sent meanwhile arrives when it is mended.
    LinkSilent,
    /// The proxy's clients hang up.
    ClientGone,
}

/// Where a fault strikes: the link is the one that carries `step` from this proxy.
#[derive(Clone, Copy, Debug)]
pub struct Victim {
    pub node: usize,
    pub shard: usize,
    pub step: Step,
}

/// Sends [`STOP`], and kills the proxy just before [`WEAK`] would get its COMMIT.
pub fn kill_proxy_in_a_stop(rig: &Rig) -> Victim {
    let trap = Trap::set(&rig.nodes[0].shards[WEAK], Step::Commit, Phase::Before);
    let call = rig.nodes[0].spawn(STOP);
    trap.wait();
    let victim = Victim { node: 0, shard: WEAK, step: Step::Commit };
    Fault::ProxyKilled.inject(rig, victim);
    assert_eq!(call.join().unwrap().unwrap_err().code, 0);
    assert_eq!(rig.cluster.column("w", "state")[2..], ["Running"; 2]);
    victim
}

impl Fault {
    /// Breaks something, and lets the held step go on if it can.
    pub fn inject(self, rig: &Rig, victim: Victim) {
        let (node, server) = (&rig.nodes[victim.node], &rig.cluster.shards[victim.shard].server);
        let link = node.link(victim.step, victim.shard);
        match self {
            Self::ProxyKilled => {
                node.proxy.kill();
                link.cut();
            }
            Self::ProxyFrozen => node.proxy.signal(Signal::STOP),
            Self::ShardKilled => server.kill(),
            Self::ShardDemoted => server.set_read_only(true),
            Self::ConnectionLost => link.cut(),
            Self::LinkCut => return link.cut(),
            Self::LinkSilent => return,
            Self::ClientGone => {
                node.front.cut();
                node.front.heal();
            }
        }
        link.heal();
    }

    pub fn mend(self, rig: &mut Rig, victim: Victim) {
        let (node, server) =
            (&mut rig.nodes[victim.node], &rig.cluster.shards[victim.shard].server);
        match self {
            Self::ProxyKilled => node.restart(),
            Self::ProxyFrozen => node.proxy.signal(Signal::CONT),
            Self::ShardKilled => server.restart(),
            Self::ShardDemoted => server.set_read_only(false),
            Self::LinkCut | Self::LinkSilent => node.link(victim.step, victim.shard).heal(),
            Self::ConnectionLost | Self::ClientGone => {}
        }
    }
}
