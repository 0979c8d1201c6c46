//! The files that a plugin carries, and `/tmp`.

use std::io::Write;

use flate2::Compression;
use flate2::write::DeflateEncoder;
use rawzip::{CompressionMethod, ZipArchiveWriter};

use super::*;
use crate::config::Folder;

fn zip(files: &[(&str, &str)]) -> Vec<u8> {
    let mut archive = ZipArchiveWriter::new(Vec::new());
    for (name, text) in files {
        let file = archive.new_file(rawzip::path::EntryPath::verbatim(name.as_bytes()));
        let (mut entry, settings) = file.compression_method(CompressionMethod::DEFLATE).start().unwrap();
        let mut writer = settings.wrap(DeflateEncoder::new(&mut entry, Compression::fast()));
        writer.write_all(text.as_bytes()).unwrap();
        let (encoder, sizes) = writer.finish().unwrap();
        encoder.finish().unwrap();
        entry.finish(sizes).unwrap();
    }
    archive.finish().unwrap()
}

/// Gives the probe plugin with a last section that holds `format` and `archive`.
fn probe_with_archive(format: u8, archive: &[u8]) -> Vec<u8> {
    let section = [b"\x0cthallo:files", &[format][..], archive].concat();
    // The section's length, as LEB128 padded to five bytes.
    let length = (0..5).map(|place| (section.len() >> (7 * place)) as u8 & 0x7f | u8::from(place < 4) << 7);
    [guest("probe-wasip2"), vec![0], length.collect(), section].concat()
}

/// Runs each line of `script` as an operation of the probe's task `file`. The expected result follows ` -> `.
async fn check(plugin: &Plugin, script: &str) {
    for line in script.lines() {
        let (operation, expected) = line.trim().split_once(" -> ").unwrap_or((line.trim(), ""));
        let outcome = run(plugin, "file", format!("{operation:?}")).await;
        assert_eq!(outcome, succeeded(format!("{expected:?}")), "{operation}");
    }
}

#[tokio::test]
async fn packed_files_are_read_and_listed_and_cannot_be_changed() {
    let archive = include_bytes!("../../../../tests/fixtures/packed-files-1.zip");
    let plugin = try_load(probe_with_archive(1, archive), PluginConfig::default()).await.unwrap();
    let script = "read /app/a/b/deep.txt -> deep
        read /app/a/../a.txt -> top
        read /app/é
        read /lib/c -> other
        size /app/a.txt -> 3
        list /app -> a a.txt é
        read /app/absent -> No such file or directory
        read /app/a.txt/b -> Not a directory
        read /app/../lib/c -> Operation not permitted
        write /app/a.txt x -> Read-only file system
        write /app/new x -> Read-only file system
        remove /app/a.txt -> Read-only file system
        rename /app/a.txt /tmp/a.txt -> Cross-device link";
    check(&plugin, script).await;
    check(&plugin.with_grants(grants(PluginConfig::default())).await.unwrap(), script).await;
}

#[tokio::test]
async fn tmp_works_as_a_folder_on_disk_does() {
    let script = "mkdir /tmp/a/b
        write /tmp/a/b/f long
        write /tmp/a/b/f one
        append /tmp/a/b/f two
        write /tmp/absent/f x -> No such file or directory
        rmdir /tmp/a -> Directory not empty
        rename /tmp/a /tmp/a/b/c -> Invalid argument
        rename /tmp/a /tmp/z
        read /tmp/z/b/f -> onetwo
        write /tmp/g new
        rename /tmp/g /tmp/z/b/f
        read /tmp/z/b/f -> new
        list /tmp -> z
        remove /tmp/z/b/f
        rmdir /tmp/z/b
        list /tmp/z";
    check(&load("probe-wasip2").await, script).await;

    let folder = tempfile::tempdir().unwrap();
    let dirs = vec![Folder { host: folder.path().into(), guest: "/tmp".into(), write: true }];
    check(&try_load(guest("probe-wasip2"), PluginConfig { dirs, ..Default::default() }).await.unwrap(), script).await;
    assert!(folder.path().join("z").is_dir());
}

#[tokio::test]
async fn dev_null_takes_any_write_and_stays_empty() {
    check(&load("probe-wasip2").await, "write /dev/null a\nappend /dev/null b\nread /dev/null\nlist /dev -> null")
        .await;
}

#[tokio::test]
async fn tmp_is_bounded_and_belongs_to_one_instance() {
    let config = PluginConfig { memory: 16 << 20, ..PluginConfig::default() };
    let plugin = try_load(guest("probe-wasip2"), config).await.unwrap();
    check(&plugin, "write /tmp/mine x").await;
    check(&load("probe-wasip2").await, "list /tmp").await;
    // The large file that is left behind retires the instance.
    let script = "grow /tmp/large 17000000 -> No space left on device
        list /tmp -> large mine
        grow /tmp/large 9000000
        list /tmp";
    check(&plugin, script).await;
}

#[tokio::test]
async fn a_bad_archive_or_a_newer_format_is_refused() {
    for (format, archive, cause) in [
        (2, zip(&[]), "in format 2, and this node reads 1"),
        (1, b"no zip".to_vec(), "the files that it carries cannot be read"),
        (1, zip(&[("app/../a", "")]), "not a plain relative path"),
        (1, zip(&[("a", "")]), "is in no folder"),
        (1, zip(&[("app/a", ""), ("app/a/b", "")]), "clashes"),
    ] {
        let Err(error) = try_load(probe_with_archive(format, &archive), PluginConfig::default()).await else {
            panic!("{cause}")
        };
        assert!(error.to_string().contains(cause), "{error}");
    }
}

#[test]
fn the_files_are_no_part_of_what_is_compiled() {
    assert!(
        crate::sandbox::sections::Sections::split(&probe_with_archive(1, &zip(&[("app/a", "")]))).unwrap().code
            == guest("probe-wasip2")
    );
}
