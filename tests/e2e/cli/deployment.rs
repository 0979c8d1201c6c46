//! What shells, systemd and Kubernetes expect of the program.

use std::os::unix::net::UnixDatagram;
use std::process::Command;

use crate::harness::*;

#[test]
fn bash_completes_commands_whatever_the_configuration() {
    let site = Site::new(Store::Sqlite);
    site.configure("wrong = 1");
    site.write("thallo.bash", site.ok(&["completions", "bash"]));
    let script = "source thallo.bash; COMP_WORDS=(thallo job ca); COMP_CWORD=2; _thallo thallo ca job; echo $COMPREPLY";
    let ran = Process::start(Command::new("bash").args(["-c", script]).current_dir(site.path(""))).finish();
    assert_eq!(ran.stdout, "cancel\n", "{}", ran.stderr);
}

#[test]
fn systemd_is_told_of_readiness_reloads_and_the_stop() {
    let mut site = Site::new(Store::Sqlite);
    let systemd = UnixDatagram::bind(site.path("notify")).unwrap();
    systemd.set_read_timeout(Some(WAIT_TIMEOUT)).unwrap();
    site.env.push(("NOTIFY_SOCKET", site.path("notify").display().to_string()));
    let told = || {
        let mut message = [0; 256];
        let length = systemd.recv(&mut message).unwrap();
        str::from_utf8(&message[..length]).unwrap().lines().next().unwrap().to_owned()
    };
    let node = site.start(&["run"]);
    assert_eq!(told(), "READY=1");
    node.signal(Signal::HUP);
    assert_eq!([told(), told()], ["RELOADING=1", "READY=1"]);
    node.stop();
    assert_eq!(told(), "STOPPING=1");
}

#[test]
fn the_kubernetes_examples_configuration_runs_a_pushed_plugin() {
    let mut site = Site::new(Store::Redis);
    let manifest = std::fs::read_to_string(root().join("config/kubernetes.yaml")).unwrap();
    let config = manifest.split_once("thallo.toml: |\n").unwrap().1.split_once("---").unwrap().0;
    site.write("thallo.toml", config.replace("/var/lib/thallo", "volume"));
    site.env.extend([("REDIS_URL", site.url.clone()), ("THALLO_TOKEN", "a-token-for-this-test".into())]);
    let _node = site.node_with("a", &["--listen", "off"]);
    site.ok(&["plugin", "push", guest("math").to_str().unwrap()]);
    assert_eq!(site.ok(&["enqueue", "math.add", r#"{"a": 2, "b": 3}"#, "--wait"]), "5\n");
}

#[test]
fn each_sample_lets_its_node_drain_before_it_is_killed() {
    let number_after = |file: &str, key: &str| -> u32 {
        let text = std::fs::read_to_string(root().join("config").join(file)).unwrap();
        let rest = text.split_once(key).unwrap_or_else(|| panic!("{file} lacks {key}")).1;
        rest.split(|c: char| !c.is_ascii_digit()).next().unwrap().parse().unwrap()
    };
    let dockerfile = std::fs::read_to_string(root().join("config/Dockerfile")).unwrap();
    assert!(dockerfile.contains("config/container.toml /etc/thallo/thallo.toml"));
    let (default_drain, pre_stop) =
        (number_after("defaults.toml", "drain = \""), number_after("kubernetes.yaml", "sleep, \""));
    let (docker_stop, handing_back) = (10, 4);
    for (needed, allowed) in [
        (number_after("container.toml", "drain = \""), docker_stop),
        (default_drain, number_after("thallo.service", "TimeoutStopSec=")),
        (pre_stop + default_drain, number_after("kubernetes.yaml", "terminationGracePeriodSeconds: ")),
    ] {
        assert!(needed + handing_back < allowed, "{needed} of {allowed} seconds");
    }
}
