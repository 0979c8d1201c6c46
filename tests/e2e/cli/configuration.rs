//! Where settings come from, how mistakes in them are reported, and `thallo check`.

use std::fs;

use super::*;

#[test]
fn every_sample_configuration_loads() {
    let site = Site::new(Store::Sqlite);
    let paths = fs::read_dir(root().join("config")).unwrap().map(|entry| entry.unwrap().path());
    let samples: Vec<_> = paths.filter(|path| path.extension().is_some_and(|it| it == "toml")).collect();
    assert!(samples.len() >= 3);
    for sample in samples {
        // This command reads the whole file, and connects to none of the servers that it names.
        let mut command = site.command(&["plugin", "list", "--plugins", "plugins"]);
        for variable in fs::read_to_string(&sample).unwrap().split("${").skip(1) {
            command.env(variable.split('}').next().unwrap(), "a-value-from-the-environment");
        }
        let ran = Process::start(command.arg("--config").arg(&sample)).finish();
        assert_eq!(ran.code, Some(0), "{}", ran.stderr);
    }
}

#[test]
fn a_mistake_names_the_file_line_and_key_and_suggests_the_near_one() {
    let site = Site::new(Store::Sqlite);
    site.configure("\n[partition.mail]\nconcurency = 4");
    let message = "thallo.toml:5: `partition.mail.concurency`: unknown key `concurency`; did you mean `concurrency`?";
    expect(&site, &["run"], 2, message);
    expect(&site, &["check"], 2, message);
    expect(&site, &["status", "--config", "missing.toml"], 2, "missing.toml");
    assert!(!site.path("thallo.db").exists());
}

#[test]
fn with_no_file_only_run_and_enqueue_create_the_store() {
    for creator in [&["run", "--until-idle"][..], &["enqueue", "a.b"]] {
        let site = Site::new(Store::Sqlite);
        fs::remove_file(site.path("thallo.toml")).unwrap();
        fs::remove_dir(site.path("plugins")).unwrap();
        expect(&site, &["status"], 2, "thallo.db");
        expect(&site, &["job", "list"], 2, "thallo.db");
        site.ok(&["check"]);
        site.ok(&["plugin", "list"]);
        assert!(!site.path("thallo.db").exists());
        expect(&site, creator, 0, "created the embedded store at");
        site.status();
    }
}

#[test]
fn a_flag_beats_a_variable_which_beats_the_file() {
    let site = Site::new(Store::Sqlite);
    let enqueue = |flags: &[&str]| {
        let mut command = site.command(&[&["enqueue", "a.b"], flags].concat());
        command.env("THALLO_STORE", "sqlite:variable.db").env("THALLO_UNHEARD_OF", "1");
        assert_eq!(Process::start(&mut command).finish().code, Some(0));
        ["flag.db", "variable.db", "thallo.db"].map(|name| site.path(name).exists())
    };
    assert_eq!(enqueue(&["--store", "sqlite:flag.db"]), [true, false, false]);
    assert_eq!(enqueue(&[]), [true, true, false]);
}

#[test]
fn check_reports_each_store_and_plugin_and_fails_if_one_does() {
    let mut site = Site::new(Store::Redis);
    site.plugin("math", "math");
    let report = site.ok(&["check"]);
    assert!(report.contains("plugin math: math.add") && report.contains("it answers"), "{report}");

    site.write("plugins/broken.wasm", "text");
    // A proxy that is cut stands in for a stopped Redis, because no other test can take its port.
    let proxy = Proxy::to(site.redis.as_ref().unwrap().port());
    proxy.set(Flow::Cut);
    site.url = format!("redis://127.0.0.1:{}", proxy.port());
    site.configure("");
    let findings = expect(&site, &["check", "--json"], 1, "2 of the checks failed").stdout;
    let findings = findings.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let failed: Vec<_> = findings.filter(|it| it["level"] == "error").map(|mut it| it["subject"].take()).collect();
    assert_eq!(failed, [format!("store {}", site.url), "plugin broken".into()]);
    expect(&site, &["status"], 1, &site.url);
}
