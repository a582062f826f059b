use std::{cell::Cell, time::Duration};

use object_store::{memory::InMemory, path::Path};

use crate::{Download, Store, Upload, store::PATIENCE, upload::part_bytes};

#[test]
fn no_size_needs_more_parts_than_s3_takes() {
    for bytes in [0, 1 << 30, 160 << 30, 5 << 40] {
        assert!(part_bytes(bytes) >= 5 << 20 && (bytes + bytes / 10) / part_bytes(bytes) as u64 <= 10_000);
    }
}

#[tokio::test]
async fn an_object_of_any_length_appears_only_when_it_is_whole() {
    let folder = tempfile::tempdir().unwrap();
    for store in [Store::of_cloud(InMemory::new()), Store::of_folder(folder.path()).unwrap()] {
        for length in [0, 1, 5 << 20, (5 << 20) + 1, 10 << 20] {
            let (path, content) = (Path::from(length.to_string()), b"abcdefg".repeat(length / 7 + 1));
            let mut upload = Upload::new(&store, path.clone(), 0);
            for piece in content[..length].chunks(700_001) {
                upload.write(piece).await.unwrap();
            }
            assert!(Download::begin(&store, &path).await.is_err_and(|error| error.is_not_found()));
            assert_eq!(upload.conclude::<crate::Error>(Ok(())).await.unwrap(), length as u64);
            let (mut download, mut read) = (Download::begin(&store, &path).await.unwrap(), Vec::new());
            while let Some(piece) = download.next().await.unwrap() {
                read.extend_from_slice(&piece);
            }
            assert!(read == content[..length], "{length}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_request_that_keeps_failing_is_known_while_it_is_tried_and_no_longer() {
    let (store, is_down) = (Store::of_cloud(InMemory::new()), Cell::new(true));
    let request = || async {
        let refusal = object_store::Error::Generic { store: "S3", source: "refused".into() };
        if is_down.get() { Err(refusal) } else { Ok(()) }
    };
    let watch = async {
        tokio::time::sleep(Duration::from_secs(1)).await;
        assert!(store.setback().is_none());
        tokio::time::sleep(Duration::from_secs(4)).await;
        assert!(store.setback().unwrap().to_string().contains("refused"));
        is_down.set(false);
    };
    tokio::join!(store.persist(PATIENCE, 0, request), watch).0.unwrap();
    assert!(store.setback().is_none());
}
