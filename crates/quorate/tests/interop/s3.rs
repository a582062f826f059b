//! Backup and restore against a real S3 server.

use quorate_harness::{Cluster, READY_LINE, Tool, request::*};
use serde_json::json;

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
