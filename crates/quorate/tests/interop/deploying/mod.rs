//! What is in `deploy`, as it is written there.

mod compose;
mod kubernetes;
mod layouts;

fn path(file: &str) -> String {
    format!("{}/../../deploy/{file}", env!("CARGO_MANIFEST_DIR"))
}
