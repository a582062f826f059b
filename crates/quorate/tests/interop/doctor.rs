//! What `quorate doctor` says of faults that take another program to cause.

use quorate_harness::{READY_LINE, eventually};

use crate::programs::{self, plan};

#[tokio::test]
async fn it_names_the_member_with_a_slow_disk_and_the_one_with_a_wrong_clock() {
    let (mut cluster, tools) = (plan(programs::quorate(), 3).lay_out(), programs::tree("mischief"));
    let library = tools.join("libraries/faketime/libfaketimeMT.so.1").display().to_string();
    let variables =
        [("LD_PRELOAD", &library[..]), ("FAKETIME", "+90"), ("FAKETIME_DONT_FAKE_MONOTONIC", "1")];
    cluster[0].variables = variables.map(|(name, value)| (name.into(), value.into())).into();
    cluster.start(0..2).await;
    let mut slowed = programs::strace();
    slowed.args(["-f", "--seccomp-bpf", "--trace=fdatasync", "--inject=fdatasync:delay_exit=150ms"]);
    slowed
        .arg(programs::quorate())
        .args(cluster[2].flags.iter().map(|(name, value)| format!("--{name}={value}")));
    cluster[2].spawn_command(&mut slowed).wait_for(READY_LINE).await;

    // Asked of the very member whose clock is wrong.
    let doctor = programs::tool().with("ETCDCTL_ENDPOINTS", cluster[0].endpoint.url());
    let skew = doctor.diagnose("clock-skew").await;
    let seconds = skew.strip_prefix(&format!("the clock of {} is ", cluster[0].name)).expect(&skew);
    let (seconds, rest) = seconds.split_once(' ').unwrap();
    assert!((88.0..91.0).contains(&seconds.parse::<f64>().unwrap()) && rest.starts_with("s ahead"), "{skew}");
    eventually("the slow disk", async || {
        cluster[2].client().put("key", "x").await;
        let words = doctor.run(&["doctor"]).await.stdout;
        words.contains(&format!("the disk of {} takes", cluster[2].name)).then_some(()).ok_or(words)
    })
    .await;
}
