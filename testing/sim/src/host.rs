//! One machine: its disk, its clock, and a supervisor that restarts its member as systemd would.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use quorate_disk::SimulatedDisk;
use quorate_lifecycle::Node;
use quorate_machine::Level;
use quorate_runtime::Process;
use tokio::{sync::watch, time::sleep};
use tracing::info;

use crate::{
    member::{Flags, Member, Tuning},
    network::{Address, Network},
};

const START_OF_TIME: Duration = Duration::from_secs(1_800_000_000);
const RESTART_DELAY: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Death {
    Kill,
    PowerCut,
}

pub struct Host {
    pub address: Address,
    network: Network,
    tuning: Tuning,
    pub flags: Flags,
    state: Mutex<State>,
    is_wanted: watch::Sender<bool>,
}

struct State {
    disk: SimulatedDisk,
    /// The highest level that the installed release knows.
    release: Level,
    process: Option<Process>,
    node: Option<Node>,
    /// Why its processes have ended by themselves.
    exits: Vec<Exit>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Exit {
    Repair(String),
    Removal,
    FailedStart(String),
    Failure(String),
    Panic,
}

impl Host {
    /// It is not started.
    pub fn new(address: Address, flags: Flags, tuning: Tuning, network: &Network) -> Arc<Self> {
        let state = State {
            disk: SimulatedDisk::new(fastrand::u64(..)),
            release: Level::HIGHEST,
            process: None,
            node: None,
            exits: Vec::new(),
        };
        let (network, state, is_wanted) = (network.clone(), Mutex::new(state), watch::Sender::new(false));
        let host = Arc::new(Self { address, network, tuning, flags, state, is_wanted });
        tokio::spawn(host.clone().supervise());
        host
    }

    pub fn start(&self) {
        self.network.set_powered(self.address, true);
        self.is_wanted.send_replace(true);
    }

    /// It stays down until it is started.
    pub fn stop(&self, death: Death) {
        self.is_wanted.send_replace(false);
        self.end_process();
        if death == Death::PowerCut {
            self.network.set_powered(self.address, false);
            self.disk().cut_power();
        }
    }

    /// Stops it in the middle of the disk operation after so many more.
    pub fn stop_at_disk_operation(self: &Arc<Self>, operations: u64, death: Death) {
        let (Some(process), host) = (self.process(), self.clone()) else { return };
        self.disk().crash_after(operations, move || {
            // The disk is busy with that very operation, so all else has to wait a moment.
            process.kill();
            host.is_wanted.send_replace(false);
            tokio::spawn(async move { host.stop(death) });
        });
    }

    pub fn wipe(&self) {
        self.stop(Death::Kill);
        self.state.lock().disk = SimulatedDisk::new(fastrand::u64(..));
    }

    /// Ends every fault that lasts, and starts it.
    pub fn heal(&self) {
        self.disk().behave();
        self.disk().leave_free(None);
        if let Some(process) = self.process() {
            process.set_paused(false);
            process.set_disk_stalled(false);
        }
        self.start();
    }

    pub fn disk(&self) -> SimulatedDisk {
        self.state.lock().disk.clone()
    }

    pub fn release(&self) -> Level {
        self.state.lock().release
    }

    /// For its next start.
    pub fn set_release(&self, release: Level) {
        self.state.lock().release = release;
    }

    pub fn process(&self) -> Option<Process> {
        self.state.lock().process.clone()
    }

    pub fn node(&self) -> Option<Node> {
        self.state.lock().node.clone()
    }

    pub fn is_ready(&self) -> bool {
        self.node().is_some_and(|node| node.is_ready())
    }

    pub fn exits(&self) -> Vec<Exit> {
        self.state.lock().exits.clone()
    }

    fn end_process(&self) {
        let mut state = self.state.lock();
        state.node = None;
        if let Some(process) = state.process.take() {
            process.kill();
            state.exits.extend(process.has_panicked().then_some(Exit::Panic));
            state.disk.kill_process();
        }
    }

    async fn supervise(self: Arc<Self>) {
        let mut is_wanted = self.is_wanted.subscribe();
        while is_wanted.wait_for(|wanted| *wanted).await.is_ok() {
            let (name, skew) = (format!("m{}", self.address), Duration::from_secs(fastrand::u64(..60)));
            let process = Process::new(&name, START_OF_TIME + skew, self.tuning.longest_disk_delay);
            self.state.lock().process = Some(process.clone());
            let (network, flags, data_dir) =
                (self.network.clone(), self.flags.clone(), self.disk().dir_of_process());
            let (tuning, release, host) = (self.tuning, self.release(), self.clone());
            let member = Member { host: self.address, flags, tuning, network, data_dir, release };
            let ended = process.spawn(member.run(move |node| host.state.lock().node = Some(node))).await;
            let exit = ended.ok().filter(|_| !process.is_dead()).map(|error| match error.to_string() {
                _ if error.is_removal() => Exit::Removal,
                text if error.wants_restart() => Exit::Repair(text),
                text if self.node().is_none() => Exit::FailedStart(text),
                text => Exit::Failure(text),
            });
            self.end_process();
            let at_once = matches!(exit, Some(Exit::Repair(_)));
            if let Some(exit) = exit {
                info!(host = self.address, ?exit, "exited");
                self.is_wanted.send_modify(|wanted| *wanted &= exit != Exit::Removal);
                self.state.lock().exits.push(exit);
            }
            sleep(if at_once { Duration::from_millis(2) } else { RESTART_DELAY }).await;
        }
    }
}
