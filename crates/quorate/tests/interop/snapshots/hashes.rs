use quorate_proto::etcdserverpb::HashRequest;

use super::*;

#[tokio::test]
async fn hash_kv_is_etcds_at_every_revision_around_compactions() {
    for (seed, release) in (0..).zip(Release::SINCE_3_5) {
        let (ours, theirs) =
            tokio::join!(plan(programs::quorate(), 1).start(), plan(release.etcd(), 1).start());
        let (ours, theirs) = (ours[0].client(), theirs[0].client());
        let (mut random, mut compacted) = (fastrand::Rng::with_seed(seed), 0);
        // More compactions than are remembered.
        for round in 0..13 {
            let history = seed * 100 + round;
            tokio::join!(make_history(&ours, history, 4), make_history(&theirs, history, 4));
            tokio::join!(ours.put("k7", "a new revision"), theirs.put("k7", "a new revision"));
            // An empty store is a case of its own.
            if round % 3 == 1 {
                tokio::join!(ours.call(delete_prefix("k")), theirs.call(delete_prefix("k")));
            }
            let revision = theirs.revision().await;
            for is_before in [true, false] {
                for at in -1..=revision + 1 {
                    assert_eq!(
                        hash(&ours, at).await,
                        hash(&theirs, at).await,
                        "{release:?}, history {history}, at {at}"
                    );
                }
                if is_before {
                    compacted = if random.bool() { revision } else { random.i64(compacted + 1..=revision) };
                    tokio::join!(compact_fully(&ours, compacted), compact_fully(&theirs, compacted));
                }
            }
        }
    }
}

#[tokio::test]
async fn members_agree_whatever_each_has_been_through() {
    let mut cluster = plan(programs::quorate(), 3).start().await;
    let client = cluster[0].client();
    make_history(&client, 5, 60).await;
    compact_fully(&client, 30).await;
    cluster[1].kill();
    cluster[1].start().await;
    let mut seen = Vec::new();
    for client in cluster.clients() {
        client.revision().await;
        seen.push((hash(&client, 0).await.unwrap(), client.call(HashRequest {}).await.hash));
    }
    assert!(seen.iter().all(|hashes| *hashes == seen[0]), "{seen:?}");
    client.call(grant(100)).await;
    assert_ne!(client.call(HashRequest {}).await.hash, seen[0].1);
}
