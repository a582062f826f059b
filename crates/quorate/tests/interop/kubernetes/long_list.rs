//! One paged list, read on both sides of each crash. Every page must come from the first page's revision.

use futures_util::future::join_all;
use serde_json::{Value, json};

use super::api::{Api, items, metadata};

const CONFIG_MAPS: &str = "/api/v1/namespaces/long-list/configmaps";
const LENGTH: usize = 1200;
const PAGE: usize = 100;
const WRITERS: usize = 12;

pub struct LongList<'a> {
    writer: &'a Api,
    reader: &'a Api,
    read: usize,
    /// Empty before the first page and after the last.
    next_page: String,
}

impl<'a> LongList<'a> {
    pub async fn create(writer: &'a Api, reader: &'a Api) -> Self {
        writer.create("/api/v1/namespaces", json!({"metadata": {"name": "long-list"}})).await;
        // The controller manager adds this one to every namespace. It sorts ahead of ours.
        writer.wait_for(&format!("{CONFIG_MAPS}/{}", name(0))).await;
        join_all((1..=WRITERS).map(async |first| {
            for number in (first..LENGTH).step_by(WRITERS) {
                writer
                    .create(CONFIG_MAPS, json!({"metadata": {"name": name(number)}, "data": data(number)}))
                    .await;
            }
        }))
        .await;
        Self { writer, reader, read: 0, next_page: String::new() }
    }

    pub async fn read_pages(&mut self, count: usize) {
        for _ in 0..count {
            self.read_page().await;
        }
        // Changes to what is still to be read must not show.
        let unread = LENGTH - self.read;
        self.writer.delete(&format!("{CONFIG_MAPS}/{}", name(unread))).await;
        self.writer
            .create(CONFIG_MAPS, json!({"metadata": {"name": format!("{}-late", name(unread))}}))
            .await;
    }

    pub async fn read_to_the_end(&mut self) {
        while !self.next_page.is_empty() {
            self.read_page().await;
        }
        assert_eq!(self.read, LENGTH);
    }

    async fn read_page(&mut self) {
        let page = self.reader.get(&format!("{CONFIG_MAPS}?limit={PAGE}&continue={}", self.next_page)).await;
        assert_eq!(items(&page).len(), PAGE);
        for item in items(&page) {
            assert_eq!(metadata(item, "name"), name(self.read));
            assert!(self.read == 0 || item["data"] == data(self.read), "{item}");
            self.read += 1;
        }
        assert_eq!(page["metadata"]["remainingItemCount"].as_u64().unwrap_or(0) as usize, LENGTH - self.read);
        self.next_page = page["metadata"]["continue"].as_str().unwrap_or_default().to_owned();
    }
}

fn name(number: usize) -> String {
    if number == 0 { "kube-root-ca.crt".to_owned() } else { format!("page-item-{number:04}") }
}

fn data(number: usize) -> Value {
    json!({"payload": number.to_string().repeat(200)})
}
