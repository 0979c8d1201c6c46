//! `plugin push`, and what it leaves when it goes wrong.

use super::*;

/// Adds a custom section of 5 MiB to a plugin.
fn padded(mut file: Vec<u8>) -> Vec<u8> {
    file.extend([0, 0x80, 0x80, 0xc0, 0x02, 1, b'x']);
    file.resize(file.len() + (5 << 20) - 2, 7);
    file
}

#[test]
fn only_a_plugin_that_loads_is_pushed_and_only_to_nodes_that_accept_it() {
    let site = Site::new(Store::Sqlite);
    site.write("plugins/p.wasm", version(1, "none"));
    let _refusing = site.node("refusing");
    let new = version(2, "none");
    for (file, cause) in [(&b"junk"[..], "not a WebAssembly file"), (&new[..new.len() / 2], "not yet whole")] {
        let ran = push(&site, file);
        assert!(ran.code == Some(1) && ran.stderr.contains(cause), "{ran:?}");
    }
    assert_eq!(site.json(&["plugin", "versions", "p"]).len(), 1);
    let ran = push(&site, &new);
    assert!(ran.code == Some(1) && ran.stderr.contains("refusing: it does not have `loader.accept_pushed`"), "{ran:?}");
    assert_eq!(serving_version(&site), 1);

    // A node's own settings apply to a pushed plugin, and the node needs no plugin folder.
    site.configure(&format!("{ACCEPT_PUSHED}dir = \"nowhere\"\n[plugin.p]\nmemory = \"1KiB\""));
    let _small = site.node("small");
    site.configure("");
    let ran = push(&site, &new);
    assert!(ran.code == Some(1) && ran.stderr.contains("small: ") && ran.stderr.contains("plugin.p.memory"), "{ran:?}");
    assert!(ran.stderr.contains("ignore it: refusing"), "{ran:?}");
}

#[test]
fn a_large_file_goes_in_chunks_and_a_push_that_is_cut_off_changes_nothing() {
    let site = Site::on(RedisServer::start(&["--proto-max-bulk-len", "1mb"]));
    site.configure(ACCEPT_PUSHED);
    let (redis, _node) = (site.redis.as_ref().unwrap(), site.node("a"));
    push_ok(&site, &version(1, "none"));

    let (mut large, proxy) = (padded(version(2, "none")), Proxy::to(redis.port()));
    let at = large.len() - (2 << 20);
    large[at..at + 8].copy_from_slice(b"cut here");
    proxy.delay_from("cut here");
    site.write("p.wasm", &large);
    let cut = site.start(&["plugin", "push", "p.wasm", "--store", &format!("redis://127.0.0.1:{}", proxy.port())]);
    until("a part has arrived", || redis.query::<u32>(&["HLEN", "{thallo}:blobs"]) == 2);
    cut.kill();
    assert_eq!((site.json(&["plugin", "versions", "p"]).len(), serving_version(&site)), (1, json!(1)));

    push_ok(&site, &large);
    assert_eq!(serving_version(&site), 2);
}

#[test]
fn a_full_redis_refuses_a_push_and_keeps_none_of_it() {
    let site = Site::on(RedisServer::start(&["--maxmemory", "5mb"]));
    let ran = push(&site, &padded(version(2, "none")));
    assert!(ran.code == Some(1) && ran.stderr.contains("maxmemory"), "{ran:?}");
    assert_eq!(site.redis.as_ref().unwrap().query::<Vec<String>>(&["KEYS", "*blob*"]), [] as [String; 0]);
}
