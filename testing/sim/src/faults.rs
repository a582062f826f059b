//! What goes wrong in a run, and when.

use std::{collections::BTreeMap, path::Path, sync::Arc, time::Duration};

use parking_lot::Mutex;
use quorate_proto::etcdserverpb::{DefragmentRequest, MoveLeaderRequest};
use tokio::time::{sleep, timeout};
use tracing::info;

use crate::{
    host::{Death, Exit, Host},
    network::Address,
    world::World,
};

macro_rules! faults {
    ($($(#[$doc:meta])* $fault:ident,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum Fault {
            $($(#[$doc])* $fault,)*
        }

        impl Fault {
            pub const ALL: &[Self] = &[$(Self::$fault,)*];
        }
    };
}

faults! {
    Kill,
    PowerCut,
    PowerCutOfAll,
    CrashAtDiskOperation,
    FailedSync,
    DiskStall,
    FullDisk,
    Pause,
    ClockJump,
    Isolation,
    Split,
    /// Packets between two members are lost in one direction.
    OneWay,
    /// One member cannot call another, which can still call it.
    Firewall,
    Reset,
    GarbledBytes,
    MoveLeader,
    Defragment,
    Wipe,
    Rot,
    /// The end of the log's last frame reads as zeroes, though it was synced.
    LostWrite,
    /// A member runs the last release for a while, on an emptied disk, whether or not the level has risen.
    RollBack,
}

impl Fault {
    /// No cluster survives these on a majority, so they strike only the fragile hosts.
    fn destroys_data(self) -> bool {
        matches!(self, Self::Wipe | Self::Rot | Self::LostWrite | Self::RollBack)
    }
}

/// Strikes a world, and remembers enough to say which exits it has caused.
#[derive(Clone)]
pub struct Nemesis {
    world: World,
    record: Arc<Mutex<Record>>,
}

#[derive(Default)]
struct Record {
    fragile: Vec<Address>,
    struck: Vec<(Fault, Address)>,
}

impl Nemesis {
    pub fn new(world: &World) -> Self {
        Self { world: world.clone(), record: Arc::default() }
    }

    pub fn make_fragile(&self, hosts: Vec<Address>) {
        self.record.lock().fragile = hosts;
    }

    pub fn counts(&self) -> BTreeMap<Fault, u64> {
        let mut counts = BTreeMap::new();
        self.record.lock().struck.iter().for_each(|(fault, _)| *counts.entry(*fault).or_default() += 1);
        counts
    }

    pub fn has_struck(&self, fault: Fault, host: Address) -> bool {
        self.record.lock().struck.contains(&(fault, host))
    }

    pub fn accounts_for(&self, host: Address, exit: &Exit) -> bool {
        let suffered = |fault: Fault| self.has_struck(fault, host);
        let is_retired = !self.world.addresses().contains(&host);
        match exit {
            Exit::Panic => false,
            Exit::Removal => is_retired,
            Exit::Repair(text) => {
                text.contains("is damaged") && (suffered(Fault::Rot) || suffered(Fault::LostWrite))
            }
            // There is no room even for the notice. The next start finds the damage again.
            Exit::Failure(text)
                if text.contains("repair cannot begin") && text.contains("the disk is full") =>
            {
                suffered(Fault::Rot) && suffered(Fault::FullDisk)
            }
            // It has gone back between its answer to the leader and the rise.
            _ if is_stop_at_a_rise(exit) => suffered(Fault::RollBack),
            Exit::FailedStart(text) if text.contains("the disk is full") => suffered(Fault::FullDisk),
            Exit::FailedStart(text) if text.contains("has no member with the peer URLs") => is_retired,
            Exit::FailedStart(text) | Exit::Failure(text) => {
                text.contains("simulated failure") && suffered(Fault::FailedSync)
            }
        }
    }

    /// Goes on until it is dropped. Faults overlap, and each ends by itself after a while.
    pub async fn run(&self, repertoire: &[Fault], mean_interval: Duration) {
        let mut lasting = tokio::task::JoinSet::new();
        while let Some(&fault) = fastrand::choice(repertoire) {
            sleep(mean_interval.mul_f64(-fastrand::f64().max(1e-3).ln())).await;
            let victim = match fault.destroys_data() {
                true => fastrand::choice(self.record.lock().fragile.clone()),
                false => self
                    .world
                    .leader()
                    .filter(|_| fastrand::bool())
                    .or(fastrand::choice(self.world.addresses())),
            };
            if let Some(victim) = victim {
                lasting.spawn(self.clone().strike(fault, self.world.host(victim)));
            }
        }
        std::future::pending().await
    }

    async fn strike(self, fault: Fault, host: Arc<Host>) {
        let (world, network, victim) = (&self.world, &self.world.network, host.address);
        // From a blink to several elections.
        let span = world.tuning.election_timeout.mul_f64(5.0 * fastrand::f64().powi(2));
        let others: Vec<Address> = world.addresses().into_iter().filter(|other| *other != victim).collect();
        let other = fastrand::choice(&others).copied().unwrap_or(victim);
        let death = if fastrand::bool() { Death::Kill } else { Death::PowerCut };
        let Some(process) = host.process() else { return };
        info!(?fault, victim, other, ?span, "striking");
        self.record.lock().struck.push((fault, victim));
        match fault {
            Fault::Kill => host.stop(Death::Kill),
            Fault::PowerCut => host.stop(Death::PowerCut),
            Fault::PowerCutOfAll => world.hosts().iter().for_each(|host| host.stop(Death::PowerCut)),
            Fault::CrashAtDiskOperation => host.stop_at_disk_operation(fastrand::u64(..60), death),
            Fault::FailedSync => host.disk().fail_sync_after(fastrand::u64(..20)),
            Fault::DiskStall => process.set_disk_stalled(true),
            Fault::FullDisk => host.disk().leave_free(Some(fastrand::u64(..8 << 10))),
            Fault::Pause => process.set_paused(true),
            Fault::ClockJump => {
                process.set_unix_time(process.unix_time().mul_f64(0.9 + fastrand::f64() / 5.0))
            }
            Fault::Isolation => world.isolate(victim),
            Fault::Split => {
                let (left, right): (Vec<Address>, Vec<Address>) =
                    world.addresses().into_iter().partition(|_| fastrand::bool());
                for (one, other) in left.iter().flat_map(|one| right.iter().map(|other| (*one, *other))) {
                    network.cut(one, other);
                    network.cut(other, one);
                }
            }
            Fault::OneWay if fastrand::bool() => network.cut(victim, other),
            Fault::OneWay => network.cut(other, victim),
            Fault::Firewall => network.refuse(other, victim),
            Fault::Reset => network.reset(victim, other),
            Fault::GarbledBytes => network.garble_next(victim, other),
            Fault::MoveLeader => {
                let target_id = world.host(other).node().map_or(0, |node| node.member_id().0);
                timeout(span, world.client(victim).try_call(MoveLeaderRequest { target_id })).await.ok();
            }
            Fault::Defragment => {
                drop(timeout(span, world.client(victim).try_call(DefragmentRequest {})).await)
            }
            Fault::Wipe => host.wipe(),
            Fault::Rot => {
                drop(host.disk().rot(|path| !is_set_aside(path)).inspect(|path| info!(?path, "rotted")))
            }
            Fault::LostWrite => {
                host.stop(Death::PowerCut);
                host.disk().lose_end_of_last_write(is_log);
            }
            Fault::RollBack => host.roll_back(),
        }
        sleep(span).await;
        match fault {
            Fault::Isolation | Fault::Split | Fault::OneWay | Fault::Firewall => network.heal(),
            // Some come back well before the others.
            Fault::PowerCutOfAll => {
                for host in world.hosts() {
                    host.start();
                    sleep(span.mul_f64(fastrand::f64() / 2.0)).await;
                }
            }
            Fault::RollBack => host.upgrade(),
            _ => host.heal(),
        }
    }
}

pub fn is_stop_at_a_rise(exit: &Exit) -> bool {
    matches!(exit, Exit::FailedStart(text) | Exit::Failure(text) if text.contains("a rise of the cluster level"))
}

fn is_set_aside(path: &Path) -> bool {
    path.iter().any(|part| part == "damaged")
}

pub fn is_log(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "wal") && !is_set_aside(path)
}
