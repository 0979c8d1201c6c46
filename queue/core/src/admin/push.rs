//! Plugin files in the store. A file counts only once the cluster's state names it, so a push that is cut off changes
//! nothing.

use std::time::Duration;

use bytes::Bytes;

use super::{Admin, Ordered};
use crate::cluster::{BlobId, Event, EventKind, Provenance, Pushed, Verdict};
use crate::job::{Digest, PluginName};
use crate::retry::retry;
use crate::store::MAX_CHUNK_BYTES;
use crate::time::Timestamp;
use crate::{Error, Result};

/// An upload that has been silent for this long was cut off.
const ABANDONED_AFTER: Duration = Duration::from_secs(600);

impl Admin {
    /// Stores a file that the caller has checked, and makes it the plugin's latest version.
    pub async fn push_plugin(
        &self,
        plugin: &PluginName,
        digest: Digest,
        provenance: Provenance,
        file: Bytes,
    ) -> Result<Ordered> {
        let (store, blob, size) = (&self.shards.main, BlobId::generate(digest), file.len() as u64);
        self.sweep_uploads().await?;
        if let Err(error) = self.upload(&blob, file).await {
            // The upload's error is the one to report. If deleting fails too, `sweep_uploads` does it later.
            let _ = store.delete_blob(&blob).await;
            return Err(error);
        }
        let pushed = Pushed { digest, size, at: store.now(), blob, verdict: None, provenance };
        let event = Event { detail: Some(digest.to_string()), ..Event::new(store.now(), EventKind::Plugin, "pushed") };
        let done = format!("plugin {plugin} has the new version {}", digest.short());
        self.edit_plugin(plugin, done, event, |control, _| control.push(pushed.clone())).await
    }

    async fn upload(&self, blob: &BlobId, file: Bytes) -> Result<()> {
        let store = &self.shards.main;
        for (number, chunk) in (0..).zip(file.chunks(MAX_CHUNK_BYTES)) {
            retry(|| store.write_chunk(blob, number, file.slice_ref(chunk))).await?;
        }
        // Chunks may be missing: a failover may have lost some, or a sweep may have deleted an upload that stalled.
        let stored = retry(|| store.blobs()).await?.into_iter().find(|stored| stored.id == *blob);
        if stored.map_or(0, |stored| stored.chunks as usize) != file.len().div_ceil(MAX_CHUNK_BYTES) {
            return Err(Error::Refused("the store lost a part of the file on the way: push it again".into()));
        }
        Ok(())
    }

    /// The pushed version whose digest starts with `digest`. With none, it is the pinned one, or else the newest that no
    /// node has rolled back. The inner error says why there is no such version.
    pub async fn find_pushed(&self, plugin: &PluginName, digest: Option<&str>) -> Result<Result<Pushed, String>> {
        let control = self.controls().await?.plugins.remove(plugin).unwrap_or_default();
        let Some(start) = digest.map(str::to_lowercase) else {
            let pinned = control.pinned.and_then(|pinned| control.find(pinned));
            let good = control.pushed.iter().rfind(|pushed| pushed.verdict != Some(Verdict::Refused));
            let found = pinned.or(good).or(control.pushed.last()).cloned();
            return Ok(found.ok_or_else(|| format!("the store has no pushed version of {plugin}")));
        };
        let mut matches = control.pushed.into_iter().filter(|pushed| pushed.digest.to_string().starts_with(&start));
        Ok(match (matches.next(), matches.next()) {
            (Some(only), None) => Ok(only),
            (None, _) => Err(format!("the store has no pushed version of {plugin} whose digest starts with {start:?}")),
            _ => Err(format!("several versions of {plugin} start with {start:?}")),
        })
    }

    /// The file of a pushed version. The caller checks its digest.
    pub async fn fetch_plugin(&self, pushed: &Pushed) -> Result<Vec<u8>> {
        let mut file = Vec::new();
        for number in 0..pushed.size.div_ceil(MAX_CHUNK_BYTES as u64) as u32 {
            let chunk = self.shards.main.read_chunk(&pushed.blob, number).await?;
            let lost = || Error::Unreadable("the store has lost a part of it: push it again".into());
            file.extend_from_slice(&chunk.ok_or_else(lost)?);
        }
        Ok(file)
    }

    /// Records a node's verdict on a pushed version. It does nothing if the version has been pushed again since, or the
    /// plugin has been pinned or unpinned.
    pub async fn record_verdict(
        &self,
        plugin: &PluginName,
        judged: &Pushed,
        unpinned_at: Timestamp,
        verdict: Verdict,
    ) -> Result<()> {
        let noted = self.edit_cluster_state(|cluster, _| {
            let control = cluster
                .controls
                .plugins
                .get_mut(plugin)
                .filter(|it| it.pinned.is_none() && it.unpinned_at == unpinned_at);
            if let Some(pushed) = control.and_then(|it| it.pushed.iter_mut().find(|it| it.blob == judged.blob)) {
                pushed.verdict = pushed.verdict.max(Some(verdict));
            }
        });
        noted.await.map(drop)
    }

    /// Deletes what pushes that were cut off have left behind.
    pub async fn sweep_uploads(&self) -> Result<()> {
        let store = &self.shards.main;
        let (blobs, snapshot) = (store.blobs().await?, store.snapshot().await?);
        let is_named = |id: &BlobId| {
            snapshot
                .cluster
                .controls
                .plugins
                .values()
                .flat_map(|control| &control.pushed)
                .any(|pushed| pushed.blob == *id)
        };
        for blob in blobs.iter().filter(|blob| blob.written_at + ABANDONED_AFTER < snapshot.now && !is_named(&blob.id))
        {
            store.delete_blob(&blob.id).await?;
        }
        Ok(())
    }
}
