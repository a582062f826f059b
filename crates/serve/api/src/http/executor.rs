//! Spawning hyper's tasks where the simulation sees them.

#[derive(Clone)]
pub(crate) struct Executor;

impl<F: Future<Output: Send + 'static> + Send + 'static> hyper::rt::Executor<F> for Executor {
    fn execute(&self, task: F) {
        quorate_runtime::spawn(task);
    }
}
