/// Shows how far the work has come, and what is worth knowing on the way.
pub trait Meter {
    fn begin(&self, stage: &'static str, bytes: u64);
    fn advance(&self, bytes: u64);
    fn note(&self, text: String);
}
