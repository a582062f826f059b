//! Backup and restore against a real S3 server.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use quorate_harness::{Cluster, READY_LINE, Tool, request::*};
use serde_json::json;
use tokio::{
    io::{AsyncReadExt, copy},
    net::{TcpListener, TcpStream},
};

use crate::{
    programs::{self, plan},
    seaweed::Seaweed,
};

const URL: &str = "s3://backups/prod";

async fn restored(tool: &Tool, options: &[&str]) -> Cluster {
    let mut cluster = plan(programs::quorate(), 1).lay_out();
    tool.succeed(&[&["restore", URL, "--data-dir", cluster[0].data_dir.to_str().unwrap()], options].concat())
        .await;
    cluster.start_all().await;
    cluster
}

#[tokio::test]
async fn a_backup_outlasts_a_server_that_stops_halfway_and_a_damaged_object_is_named() {
    let (mut seaweed, mut cluster) =
        (Seaweed::lay_out(), plan(programs::quorate(), 3).flag("backup-to", URL).lay_out());
    cluster.members.iter_mut().for_each(|member| member.variables = seaweed.variables("secret"));
    seaweed.start();
    cluster.members.iter_mut().for_each(|member| _ = member.spawn());
    // A bucket that is not there cannot be told from one that is out of reach.
    cluster[0].process().wait_for("may hold data: ").await;
    seaweed.make_bucket().await;
    for member in &mut cluster.members {
        member.process().wait_for(READY_LINE).await;
    }
    let (tool, client) = (seaweed.tool("secret").on(&cluster), cluster[0].client());
    let fill = async |prefix: &str, megabytes: u8| {
        for number in 0..megabytes {
            client.put(&format!("{prefix}-{number}"), vec![number; 1 << 20]).await;
        }
        client.revision().await
    };
    // Enough for an upload in several parts.
    let first = fill("first", 20).await;
    tool.wait_for_copy("backup", first).await;
    seaweed.tool("wrong").fail(&["backup", "list", URL], "403").await;

    println!("stopping the server");
    let stop = async {
        tokio::time::sleep(std::time::Duration::from_millis(1100)).await;
        seaweed.process.take();
    };
    tokio::join!(fill("second", 20), stop);
    client.call(compact(fill("third", 2).await)).await;
    tool.wait_for_problem("backup", "store has failed").await;
    client.call(delete_prefix("second")).await;
    tool.fail(&["backup", "verify", URL], "store has failed").await;
    seaweed.start();
    assert_eq!(tool.wait_for_copy("backup", client.revision().await).await["backup"]["gaps"], json!([]));
    tool.succeed(&["backup", "verify", URL]).await;
    assert!(restored(&tool, &[]).await[0].client().holdings().await.keys == client.holdings().await.keys);

    println!("damaging an object");
    let sound = client.holdings().await;
    let last = client.put("last", "").await;
    tool.wait_for_copy("backup", last).await;
    cluster.kill_all();
    let history = tool.json(&["backup", "list", URL]).await[0]["history"].take();
    let folder = format!("/buckets/backups/prod/{}/changes/", history.as_str().unwrap());
    let page = seaweed.filer().get(&format!("{folder}?namePattern={last:020}-*")).await.body;
    let name = page.split(['"', '/']).find(|part| part.starts_with(&format!("{last:020}-0"))).expect(&page);
    assert!(
        seaweed.filer().request("PUT", &format!("{folder}{name}"), "x".repeat(100)).await.unwrap().status
            < 300
    );
    tool.fail(&["backup", "verify", URL], &format!("{name} is damaged")).await;
    let (folder, remedy) = (cluster.folder().join("restored"), format!("--revision={}", sound.revision));
    tool.fail(&["restore", URL, "--data-dir", folder.to_str().unwrap()], &remedy).await;
    assert!(restored(&tool, &[&remedy]).await[0].client().holdings().await.keys == sound.keys);
}

/// Resets each connection once it has carried a little more than one part, in whichever direction.
async fn drop_now_and_then(listener: TcpListener, port: u16, drops: Arc<AtomicUsize>) {
    while let Ok((mut caller, _)) = listener.accept().await {
        let drops = drops.clone();
        tokio::spawn(async move {
            let mut server = TcpStream::connect(("127.0.0.1", port)).await.unwrap();
            let ((from_caller, mut to_caller), (from_server, mut to_server)) =
                (caller.split(), server.split());
            let (mut from_caller, mut from_server) = (from_caller.take(6 << 20), from_server.take(6 << 20));
            let carried = tokio::select! {
                carried = copy(&mut from_caller, &mut to_server) => carried,
                carried = copy(&mut from_server, &mut to_caller) => carried,
            };
            drops.fetch_add(usize::from(carried.is_ok_and(|bytes| bytes == 6 << 20)), Relaxed);
            caller.set_zero_linger().ok();
        });
    }
}

#[tokio::test]
async fn a_backup_and_a_restore_finish_through_a_link_that_keeps_dropping() {
    let (mut seaweed, mut cluster) = (Seaweed::lay_out(), plan(programs::quorate(), 1).start().await);
    seaweed.start();
    seaweed.make_bucket().await;
    let (link, drops) = (TcpListener::bind("127.0.0.1:0").await.unwrap(), Arc::<AtomicUsize>::default());
    let endpoint = format!("http://{}", link.local_addr().unwrap());
    tokio::spawn(drop_now_and_then(link, seaweed.port(), drops.clone()));
    for number in 0..60 {
        cluster[0].client().put(&number.to_string(), vec![number; 1 << 20]).await;
    }
    cluster[0].process().terminate().await;
    cluster[0].variables = seaweed.variables("secret");
    cluster[0].set_flag("backup-to", format!("{URL}?endpoint={endpoint}"));
    cluster[0].start().await;
    let tool = seaweed.tool("secret").with("AWS_ENDPOINT_URL", &endpoint).on(&cluster);
    tool.wait_for_copy("backup", 61).await;
    assert!(drops.swap(0, Relaxed) >= 5);
    assert!(
        restored(&tool, &[]).await[0].client().holdings().await.keys
            == cluster[0].client().holdings().await.keys
    );
    assert!(drops.load(Relaxed) >= 5);

    tool.with("AWS_ALLOW_HTTP", false).fail(&["backup", "list", URL], "AWS_ALLOW_HTTP").await;
}
