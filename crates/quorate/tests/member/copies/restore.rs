//! `quorate restore`, and the cluster that is founded on its folder.

use std::{fs, path::Path, process::Command, time::Duration};

use quorate_harness::{Cluster, Member, Process, eventually, request::*};
use quorate_proto::etcdserverpb::{LeaseRevokeRequest, RangeRequest, SnapshotRequest};
use tokio::time::sleep;

use crate::{
    copies::backup::{Shelf, put_backed_up},
    support::{keys, plan, quorate, start_failure, wait_for_voters},
};

fn into(folder: &Path) -> String {
    format!("--data-dir={}", folder.display())
}

async fn restore(cluster: &Cluster, arguments: &[&str]) -> String {
    quorate().succeed(&[&["restore", &into(&cluster[0].data_dir)], arguments].concat()).await
}

/// A running member.
pub async fn restored(arguments: &[&str]) -> Cluster {
    let mut cluster = plan(1).flag("enable-v2", true).lay_out();
    restore(&cluster, arguments).await;
    cluster.start_all().await;
    cluster
}

async fn restored_keys(arguments: &[&str]) -> Vec<String> {
    let held = restored(arguments).await[0].client().holdings().await;
    keys(&held.keys).into_iter().map(String::from).collect()
}

/// Waits until the member is live, and is unready since it will not found a cluster. Returns the reason.
async fn objection(member: &Member) -> String {
    let ask = async || member.probes.request("GET", "/readyz", "").await.map_err(|error| error.to_string());
    let reply = eventually("an objection", async || {
        ask()
            .await
            .and_then(|reply| if reply.body.contains("not founding") { Ok(reply) } else { Err(reply.body) })
    })
    .await;
    assert_eq!((reply.status, member.probes.get("/livez").await.status), (503, 200));
    reply.body
}

/// Starts a lone member that is empty, with the flag that it asks for.
async fn start_fresh(cluster: &mut Cluster) {
    cluster[0].spawn();
    let reason = objection(&cluster[0]).await;
    cluster[0].kill();
    cluster[0]
        .set_flag("fresh-start", reason.split("--fresh-start=").nth(1).unwrap().split(')').next().unwrap());
    cluster[0].start().await;
}

fn flip_a_byte(path: &Path) {
    let mut bytes = fs::read(path).unwrap();
    let middle = bytes.len() / 2;
    bytes[middle] ^= 1;
    fs::write(path, bytes).unwrap();
}

#[tokio::test]
async fn one_restored_member_founds_the_cluster_above_all_that_clients_have_seen() {
    let shelf = Shelf::new();
    let mut cluster = shelf.plan(3).flag("enable-v2", true).flag("bcrypt-cost", 4).start().await;
    put_backed_up(&cluster, "first").await;
    cluster[0].endpoint.v2("PUT", "keys/old", "value=api").await;
    let root = cluster[0].client().enable_auth().await;
    root.call(put_leased("leased", root.call(grant(600)).await.id)).await;
    let tool = quorate().on(&cluster).with("ETCDCTL_USER", "root:password-of-root");
    tool.wait_for_copy("backup", root.revision().await).await;
    let (before, mut seen) = (root.holdings().await, root.call(get("first")).await.header.unwrap());

    // The second restore is of the first one's backup.
    for _ in 0..2 {
        cluster.kill_all();
        cluster.members.iter_mut().for_each(|member| member.wipe());
        restore(&cluster, &[&shelf.url]).await;
        cluster[0].spawn().wait_for("opened the data folder").await;
        cluster.start(1..3).await;
        cluster[0].kill();
        let root = cluster[2].client().log_in("root").await;
        let (after, header) = (root.holdings().await, root.call(get("first")).await.header.unwrap());
        assert_eq!(
            (&after.keys, &after.leases, after.cluster_id),
            (&before.keys, &before.leases, before.cluster_id)
        );
        assert!(header.revision > seen.revision + 1 && header.raft_term > seen.raft_term);
        let mut watch = root.watch(watch_prefix_from("first", seen.revision + 1)).await;
        assert_eq!(watch.next().await.compact_revision, header.revision);
        assert_eq!(
            cluster[1].endpoint.v2("GET", "keys/old?quorum=true", "").await.body["node"]["value"],
            "api"
        );
        tool.wait_for_copy("backup", header.revision).await;
        cluster[0].start().await;
        seen = header;
    }
}

#[tokio::test]
async fn it_stops_at_a_revision_or_a_time() {
    let shelf = Shelf::new();
    let cluster = shelf.plan(1).start().await;
    let client = cluster[0].client();
    put_backed_up(&cluster, "a").await;
    let lease = client.call(grant(600)).await.id;
    client.call(put_leased("b", lease)).await;
    let wanted = put_backed_up(&cluster, "c").await;
    client.put("d", "").await;
    sleep(Duration::from_millis(5)).await;
    let time = quorate_backup::format_time(quorate_runtime::unix_ms());
    sleep(Duration::from_millis(5)).await;
    client.call(LeaseRevokeRequest { id: lease }).await;
    client.call(delete("a")).await;
    let last = put_backed_up(&cluster, "e").await;

    assert_eq!(restored_keys(&[&shelf.url]).await, ["c", "d", "e"]);
    assert_eq!(restored_keys(&[&shelf.url, "--time", &time]).await, ["a", "b", "c", "d"]);
    let earlier = restored(&[&shelf.url, "--revision", &wanted.to_string(), "--keep-revision"]).await;
    let held = earlier[0].client().holdings().await;
    assert_eq!(
        (keys(&held.keys), held.revision, &held.leases[..]),
        (vec!["a", "b", "c"], wanted, &[(lease, 600, 1)][..])
    );
    assert_eq!(earlier[0].client().call(RangeRequest { revision: wanted - 1, ..get("c") }).await.count, 0);

    let folder = into(&shelf.path("restored"));
    for (option, complaint) in [
        (format!("--revision={}", last + 1), format!("ends at revision {last}")),
        ("--time=2001-01-01T00:00:00Z".into(), "the backup begins at".into()),
        ("--time=yesterday".into(), "with its zone".into()),
        ("--history=7".into(), "there is no history".into()),
    ] {
        quorate().fail(&["restore", &shelf.url, &folder, &option], &complaint).await;
    }
}

#[tokio::test]
async fn damage_is_named_and_what_is_sound_can_still_be_restored() {
    let shelf = Shelf::new();
    let mut cluster = shelf.plan(1).flag("backup-snapshot-interval", "1s").start().await;
    for key in ["a", "b", "c"] {
        put_backed_up(&cluster, key).await;
    }
    cluster[0].kill();
    cluster[0].flags.remove("backup-snapshot-interval");
    cluster[0].start().await;
    let sound = put_backed_up(&cluster, "d").await;
    put_backed_up(&cluster, "e").await;
    let doomed = shelf.objects("changes").pop().unwrap();
    put_backed_up(&cluster, "f").await;
    cluster[0].kill();

    let (verify, snapshot) = (["backup", "verify", &shelf.url], shelf.objects("snapshots").pop().unwrap());
    flip_a_byte(&snapshot);
    quorate().fail(&verify, &format!("{} is damaged", snapshot.file_name().unwrap().display())).await;
    assert_eq!(restored_keys(&[&shelf.url]).await.len(), 6);
    flip_a_byte(&snapshot);

    let (folder, remedy) = (shelf.path("restored"), format!("give --revision={sound}"));
    flip_a_byte(&doomed);
    quorate().fail(&verify, &format!("{} is damaged", doomed.file_name().unwrap().display())).await;
    quorate().fail(&["restore", &shelf.url, &into(&folder)], &remedy).await;
    fs::remove_file(doomed).unwrap();
    quorate().fail(&verify, "an object is missing").await;
    quorate().fail(&["restore", &shelf.url, &into(&folder)], &remedy).await;
    assert_eq!(fs::read_dir(folder).unwrap().count(), 0);
    assert_eq!(restored_keys(&[&shelf.url, "--revision", &sound.to_string()]).await, ["a", "b", "c", "d"]);
}

#[tokio::test]
async fn a_cluster_that_comes_back_empty_does_not_hide_its_backup() {
    let shelf = Shelf::new();
    let mut cluster = shelf.plan(1).flag("backup-retention", "1ms").start().await;
    put_backed_up(&cluster, "precious").await;
    cluster[0].kill();
    cluster[0].wipe();
    start_fresh(&mut cluster).await;
    quorate().on(&cluster).wait_for_copy("backup", 1).await;
    assert_eq!(restored_keys(&[&shelf.url]).await, ["precious"]);
    let listed = quorate().json(&["backup", "list", &shelf.url]).await;
    assert_eq!(
        restored_keys(&[&shelf.url, "--history", listed[0]["history"].as_str().unwrap()]).await,
        [""; 0]
    );
}

#[tokio::test]
async fn it_asks_which_history_is_meant_where_a_shorter_one_is_newer() {
    let shelf = Shelf::new();
    let old = shelf.plan(1).start().await;
    old[0].client().put("one", "").await;
    put_backed_up(&old, "two").await;
    drop(old);
    // Only the times in the names count.
    for path in [shelf.objects("snapshots"), shelf.objects("changes")].concat() {
        let mut name: Vec<&str> = path.file_name().unwrap().to_str().unwrap().split('-').collect();
        name[2] = "1";
        fs::rename(&path, path.with_file_name(name.join("-"))).unwrap();
    }
    let mut new = shelf.plan(1).lay_out();
    start_fresh(&mut new).await;
    put_backed_up(&new, "one").await;
    quorate().fail(&["restore", &shelf.url, &into(&shelf.path("restored"))], "choose with --history").await;
}

#[tokio::test]
async fn a_snapshot_file_restores_and_no_folder_with_data_is_touched() {
    let mut cluster = plan(1).flag("enable-v2", true).start().await;
    let first = cluster[0].client().put("a", "").await;
    cluster[0].client().put("b", "").await;
    cluster[0].endpoint.v2("PUT", "keys/old", "value=api").await;
    let (mut blobs, mut bytes) = (cluster[0].client().open(SnapshotRequest {}).await.unwrap(), Vec::new());
    while let Some(response) = blobs.try_next().await.unwrap() {
        bytes.extend(response.blob);
    }
    let path = cluster.folder().join("snapshot.db");
    fs::write(&path, bytes).unwrap();
    let file = path.to_str().unwrap();

    let copy = restored(&[file]).await;
    assert_eq!(copy[0].endpoint.v2("GET", "keys/old", "").await.body["node"]["value"], "api");
    let seen = copy[0].client().put("later", "").await;
    assert!(restored(&[file]).await[0].client().revision().await > seen, "the same file again ends higher");
    assert_eq!(restored_keys(&[file, "--revision", &first.to_string()]).await, ["a"]);

    let own = into(&cluster[0].data_dir);
    quorate().fail(&["restore", file, &own], "is locked").await;
    cluster[0].kill();
    quorate().fail(&["restore", file, &own], "is not empty").await;
    cluster[0].start().await;
    assert_eq!(cluster[0].client().holdings().await.keys.len(), 2);

    // It is killed while it waits for a file that never comes.
    let mut unfinished = plan(1).lay_out();
    let (folder, pipe) = (into(&unfinished[0].data_dir), unfinished.folder().join("pipe"));
    Process::output(Command::new("mkfifo").arg(&pipe)).await;
    let mut killed = quorate().spawn(&["restore", pipe.to_str().unwrap(), &folder], &pipe);
    eventually("a marker", async || fs::metadata(unfinished[0].path("restored"))).await;
    killed.kill();
    assert!(start_failure(&mut unfinished[0]).await.contains("did not finish"));
    restore(&unfinished, &[file]).await;
    quorate().fail(&["restore", file, &folder], "is not empty").await;
    unfinished[0].set_flag("wal-dir", cluster[0].path("wal").display());
    cluster[0].kill();
    assert!(start_failure(&mut unfinished[0]).await.contains("holds a log"));
    unfinished[0].flags.remove("wal-dir");
    unfinished[0].start().await;

    let folder = into(&cluster.folder().join("other"));
    quorate().fail(&["restore", file, &folder, "--revision=99"], "holds revisions 1 to 3").await;
    quorate().fail(&["restore", "missing.db", &folder], "cannot read").await;
    flip_a_byte(&path);
    quorate().fail(&["restore", file, &folder], "its SHA-256 does not match").await;
}

#[tokio::test]
async fn empty_members_found_nothing_beside_a_backup_that_holds_data_or_cannot_be_read() {
    let shelf = Shelf::new();
    let mut cluster = shelf.plan(3).start().await;
    put_backed_up(&cluster, "precious").await;
    cluster.kill_all();
    cluster.members.iter_mut().for_each(Member::wipe);
    // Folders of each machine's own: only one has the data, and another is not there.
    fs::write(shelf.path("file"), "").unwrap();
    cluster[1].set_flag("backup-to", format!("file://{}", shelf.path("file/below").display()));
    cluster[2].set_flag("backup-to", format!("file://{}", shelf.path("empty").display()));
    cluster.members.iter_mut().for_each(|member| _ = member.spawn());
    for (member, cause) in
        cluster.members.iter().zip(["`quorate restore`", "may hold data: ", "its log says"])
    {
        let reason = objection(member).await;
        assert!(reason.contains(cause), "{reason}");
    }

    cluster[0].kill();
    restore(&cluster, &[&shelf.url]).await;
    cluster[0].start().await;
    assert_whole_with(&cluster, "precious").await;
}

#[tokio::test]
async fn a_fresh_start_is_allowed_once() {
    let shelf = Shelf::new();
    put_backed_up(&shelf.plan(1).start().await, "given up").await;
    let mut cluster = shelf.plan(1).lay_out();
    start_fresh(&mut cluster).await;
    put_backed_up(&cluster, "precious").await;
    cluster[0].kill();
    cluster[0].wipe();
    cluster[0].spawn();
    assert!(objection(&cluster[0]).await.contains("holds data"));
}

/// Waits until every member votes, and has this key and no other.
async fn assert_whole_with(cluster: &Cluster, key: &str) {
    for member in &cluster.members {
        eventually("the restored data", async || {
            let is_ready =
                member.probes.request("GET", "/readyz", "").await.is_ok_and(|reply| reply.status == 200);
            let all = member.client().try_call(RangeRequest { range_end: "\0".into(), ..get("\0") }).await;
            if is_ready && all.as_ref().is_ok_and(|all| keys(&all.kvs) == [key]) { Ok(()) } else { Err(all) }
        })
        .await;
    }
    let names = Vec::from_iter(cluster.members.iter().map(|member| &member.name[..]));
    wait_for_voters(&cluster[0].client(), &names).await;
    cluster[0].client().put("one", "cluster").await;
    for member in &cluster.members {
        assert!(member.client().value("one").await.is_some());
    }
}

/// Not started. The members in `restored` each hold a restore of one snapshot, which has this key.
async fn with_restores(key: &str, cluster: Cluster, restored: std::ops::Range<usize>) -> Cluster {
    let (source, file) =
        (plan(1).start().await, cluster.folder().join(format!("{key}.db")).display().to_string());
    source[0].client().put(key, "").await;
    quorate().on(&source).succeed(&["snapshot", "save", &file]).await;
    for index in restored {
        quorate().succeed(&["restore", &file, &into(&cluster[index].data_dir)]).await;
    }
    cluster
}

#[tokio::test]
async fn a_cluster_that_began_empty_gives_way_to_a_restored_member_that_starts_last() {
    for has_taken_a_write in [false, true] {
        let mut cluster = with_restores("precious", plan(3).lay_out(), 0..1).await;
        cluster.start(1..3).await;
        if has_taken_a_write {
            cluster[1].client().put("by a client that found it empty", "").await;
        }
        cluster[0].start().await;
        assert_whole_with(&cluster, "precious").await;
        assert!(cluster[1].path("damaged/identity").exists());
    }
}

#[tokio::test]
async fn members_that_were_each_restored_make_one_cluster() {
    for (restored, first) in [(0..3, 0..3), (0..3, 0..2), (1..3, 0..3)] {
        let mut cluster = with_restores("precious", plan(3).lay_out(), restored).await;
        cluster.start(first.clone()).await;
        cluster.start(first.end..3).await;
        assert_whole_with(&cluster, "precious").await;
    }
}

#[tokio::test]
async fn a_restore_replaces_no_cluster_that_is_in_use_and_joins_none_with_other_data() {
    let used = async |is_restored: bool| {
        let mut cluster = with_restores("same", plan(3).lay_out(), 0..is_restored.into()).await;
        cluster.start_all().await;
        cluster[0].client().put("later", "write").await;
        cluster[0].kill();
        cluster[0].wipe();
        let mut cluster = with_restores("same", cluster, 0..1).await;
        assert!(start_failure(&mut cluster[0]).await.contains("may hold the only copy"));
        assert!(cluster[1].client().value("later").await.is_some());
    };
    let other = async {
        let cluster = with_restores("one", plan(3).lay_out(), 0..2).await;
        let mut cluster = with_restores("two", cluster, 2..3).await;
        cluster.start(0..2).await;
        assert!(start_failure(&mut cluster[2]).await.contains("may hold the only copy"));
    };
    tokio::join!(used(false), used(true), other);
}

#[tokio::test]
async fn the_survivor_of_a_cluster_that_began_with_a_restore_is_not_taken_for_one() {
    let mut cluster = with_restores("precious", plan(3).lay_out(), 0..1).await;
    cluster.start_all().await;
    cluster.kill_all();
    (1..3).for_each(|index| cluster[index].wipe());
    cluster.start(1..3).await;
    assert!(start_failure(&mut cluster[0]).await.contains("may hold the only copy"));
}

#[tokio::test]
async fn restores_that_differ_only_in_their_users_refuse_each_other() {
    let (source, mut cluster) = (plan(1).flag("bcrypt-cost", 4).start().await, plan(3).lay_out());
    let file = cluster.folder().join("saved.db").display().to_string();
    for (user, members) in [("ann", 0..1), ("bob", 1..3)] {
        source[0].client().add_user(user).await;
        quorate().on(&source).succeed(&["snapshot", "save", &file]).await;
        for index in members {
            quorate().succeed(&["restore", &file, &into(&cluster[index].data_dir)]).await;
        }
    }
    cluster.start(1..3).await;
    assert!(start_failure(&mut cluster[0]).await.contains("may hold the only copy"));
}
