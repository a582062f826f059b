//! Runs a test again inside namespaces of its own, so that it can reach pods and nothing else.

use std::{
    env,
    io::{self, BufRead, BufReader},
    process::{Command, Stdio},
    thread,
};

const MARK: &str = "QUORATE_TEST_ISOLATED";

/// Proof that the network and the mounts are the test's own to change.
pub struct Isolated(());

/// `None` outside, once the run inside has passed.
pub fn isolate() -> Option<Isolated> {
    let test = thread::current().name().expect("the thread of a test, which has its name").to_owned();
    if env::var(MARK).is_ok_and(|marked| marked == test) {
        return Some(Isolated(()));
    }
    let (output, writer) = io::pipe().unwrap();
    // The test is the first process of its namespace, so all that it starts ends with it.
    let mut inside = Command::new("setpriv")
        .args(["--pdeathsig=KILL", "unshare", "--map-root-user", "--net", "--mount", "--uts"])
        .args(["--pid", "--kill-child", "--mount-proc"])
        .arg(env::current_exe().unwrap())
        .args(["--exact", &test, "--include-ignored", "--nocapture", "--color=never"])
        .env(MARK, &test)
        .stdin(Stdio::null())
        .stdout(writer.try_clone().unwrap())
        .stderr(writer)
        .spawn()
        .expect("util-linux's setpriv");
    let mut has_run = false;
    for line in BufReader::new(output).split(b'\n') {
        let line = String::from_utf8_lossy(&line.unwrap()).into_owned();
        has_run |= line.starts_with("test result: ok. 1 passed");
        println!("| {line}");
    }
    assert!(inside.wait().unwrap().success() && has_run, "the test failed inside its namespaces");
    None
}
