//! A group of tasks that stands for one process. Many share a single-threaded runtime whose clock is paused.

use std::{
    cell::RefCell,
    collections::BTreeMap,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, Waker, ready},
    time::Duration,
};

use parking_lot::Mutex;
use tokio::{
    task::{AbortHandle, JoinHandle},
    time::{Instant, Sleep, sleep},
};

/// The simulated clock moves only when all tasks wait, so one that spins would otherwise hang the run.
const MOST_POLLS_IN_AN_INSTANT: u32 = 1_000_000;

thread_local! {
    static CURRENT: RefCell<Option<Process>> = const { RefCell::new(None) };
}

/// A simulated process. It draws its delays from the thread's `fastrand`.
#[derive(Clone)]
pub struct Process(Arc<Mutex<State>>);

struct State {
    name: String,
    tasks: BTreeMap<u64, AbortHandle>,
    spawned: u64,
    held_back: Vec<Waker>,
    dead: bool,
    paused: bool,
    disk_stalled: bool,
    panicked: bool,
    longest_disk_delay: Duration,
    clock_set: (Instant, Duration),
    polls_at: (Instant, u32),
}

impl Process {
    pub fn new(name: &str, unix_time: Duration, longest_disk_delay: Duration) -> Self {
        Self(Arc::new(Mutex::new(State {
            name: name.into(),
            tasks: BTreeMap::new(),
            spawned: 0,
            held_back: Vec::new(),
            dead: false,
            paused: false,
            disk_stalled: false,
            panicked: false,
            longest_disk_delay,
            clock_set: (Instant::now(), unix_time),
            polls_at: (Instant::now(), 0),
        })))
    }

    pub fn name(&self) -> String {
        self.0.lock().name.clone()
    }

    /// The process whose task is running on this thread.
    pub fn current() -> Option<Self> {
        CURRENT.with_borrow(Clone::clone)
    }

    /// All that the task spawns belongs to this process too.
    pub fn spawn<T: Send + 'static>(&self, work: impl Future<Output = T> + Send + 'static) -> JoinHandle<T> {
        self.start(Box::pin(work), false)
    }

    pub(crate) fn spawn_on_disk<T: Send + 'static>(
        &self,
        work: impl Future<Output = T> + Send + 'static,
    ) -> JoinHandle<T> {
        self.start(Box::pin(work), true)
    }

    fn start<T: Send + 'static>(&self, work: Work<T>, uses_disk: bool) -> JoinHandle<T> {
        let id = self.change(|state| {
            state.spawned += 1;
            state.spawned
        });
        let handle =
            tokio::spawn(Task { process: self.clone(), id, work: Some(work), uses_disk, delay: None });
        let mut state = self.0.lock();
        if state.dead {
            handle.abort();
        } else {
            state.tasks.insert(id, handle.abort_handle());
        }
        handle
    }

    /// None of its tasks takes another step, though one that is running finishes its present one.
    pub fn kill(&self) {
        let tasks = self.change(|state| {
            state.dead = true;
            std::mem::take(&mut state.tasks)
        });
        tasks.values().for_each(AbortHandle::abort);
    }

    pub fn is_dead(&self) -> bool {
        self.0.lock().dead
    }

    pub fn has_panicked(&self) -> bool {
        self.0.lock().panicked
    }

    /// As by SIGSTOP: time passes, and nothing runs.
    pub fn set_paused(&self, paused: bool) {
        self.change(|state| state.paused = paused);
        self.wake_all();
    }

    /// Holds back only the work that may touch the disk.
    pub fn set_disk_stalled(&self, stalled: bool) {
        self.change(|state| state.disk_stalled = stalled);
        self.wake_all();
    }

    pub fn set_unix_time(&self, unix_time: Duration) {
        self.change(|state| state.clock_set = (Instant::now(), unix_time));
    }

    pub fn unix_time(&self) -> Duration {
        let (when, unix_time) = self.0.lock().clock_set;
        unix_time + when.elapsed()
    }

    fn change<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        change(&mut self.0.lock())
    }

    fn wake_all(&self) {
        let mut wakers = self.change(|state| std::mem::take(&mut state.held_back));
        fastrand::shuffle(&mut wakers);
        wakers.into_iter().for_each(Waker::wake);
    }

    fn enter(&self) -> Entered {
        Entered(CURRENT.replace(Some(self.clone())))
    }
}

/// Holds the process that was current before.
struct Entered(Option<Process>);

impl Drop for Entered {
    fn drop(&mut self) {
        if let Some(process) = CURRENT.replace(self.0.take()).filter(|_| std::thread::panicking()) {
            process.change(|state| state.panicked = true);
        }
    }
}

type Work<T> = Pin<Box<dyn Future<Output = T> + Send>>;

struct Task<T> {
    process: Process,
    id: u64,
    /// `None` only while it is dropped.
    work: Option<Work<T>>,
    uses_disk: bool,
    delay: Option<Pin<Box<Sleep>>>,
}

impl<T> Task<T> {
    /// Decides whether the task may take its step now.
    fn poll_may_run(&mut self, context: &mut Context) -> Poll<()> {
        let mut state = self.process.0.lock();
        if state.dead || state.paused || (self.uses_disk && state.disk_stalled) {
            state.held_back.push(context.waker().clone());
            return Poll::Pending;
        }
        let (now, (last, polls)) = (Instant::now(), state.polls_at);
        state.polls_at = (now, if now == last { polls + 1 } else { 0 });
        assert!(state.polls_at.1 < MOST_POLLS_IN_AN_INSTANT, "a task spins without waiting");
        if self.uses_disk && self.delay.is_none() && fastrand::bool() {
            // Mostly short, at times long.
            self.delay = Some(Box::pin(sleep(state.longest_disk_delay.mul_f64(fastrand::f64().powi(8)))));
        }
        if let Some(delay) = &mut self.delay {
            ready!(delay.as_mut().poll(context));
            self.delay = None;
        } else if fastrand::u8(..8) == 0 {
            // Now and then a task goes to the back of the queue, as real threads overtake each other.
            context.waker().wake_by_ref();
            return Poll::Pending;
        }
        Poll::Ready(())
    }
}

impl<T> Future for Task<T> {
    type Output = T;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<T> {
        let _entered = self.process.enter();
        ready!(self.poll_may_run(context));
        self.work.as_mut().map_or(Poll::Pending, |work| work.as_mut().poll(context))
    }
}

impl<T> Drop for Task<T> {
    /// What a destructor spawns must die with the process too.
    fn drop(&mut self) {
        let _entered = self.process.enter();
        self.work = None;
        self.process.change(|state| state.tasks.remove(&self.id));
    }
}
