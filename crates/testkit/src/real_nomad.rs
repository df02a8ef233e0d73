//! Real Nomad agents, unprivileged, which look for no cloud, no Consul, no Docker and no update.
//! They are for a network namespace that has only loopback.

use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::process::Command;

use crate::TestHome;

/// The settings of a server.
pub fn server([http, rpc, serf]: [u16; 3]) -> String {
    format!(
        r#"ports {{
          http = {http}
          rpc = {rpc}
          serf = {serf}
        }}
        server {{
          enabled = true
          bootstrap_expect = 1
          heartbeat_grace = "8s"
          min_heartbeat_ttl = "2s"
        }}
        "#
    )
}

/// The settings of a worker that has `cpu` MHz, and whose server is at `rpc`.
pub fn worker(rpc: u16, cpu: u32) -> String {
    format!(
        r#"plugin "raw_exec" {{ config {{ enabled = true }} }}
        client {{
          enabled = true
          servers = ["127.0.0.1:{rpc}"]
          network_interface = "lo"
          cpu_total_compute = {cpu}
          gc_disk_usage_threshold = 100
          gc_inode_usage_threshold = 100
          options {{
            "fingerprint.allowlist" = "arch,cpu,host,memory,network,nomad,signal,storage"
            "fingerprint.denylist" = "env_aws,env_gce,env_azure,env_digitalocean,consul,vault"
            "driver.allowlist" = "raw_exec"
          }}
        }}
        "#
    )
}

/// Gives a test home that has `nomad` to `user`, and starts an agent that ends with the test home.
pub fn start(machine: &TestHome, user: u32, name: &str, settings: &str) {
    hand_over(machine, user);
    let data = machine.path("nomad").display().to_string();
    let common = format!(
        r#"name = "{name}"
        data_dir = "{data}"
        bind_addr = "127.0.0.1"
        disable_update_check = true
        plugin "docker" {{ config {{ endpoint = "unix://{data}/none" }} }}
        advertise {{
          http = "127.0.0.1"
          rpc = "127.0.0.1"
          serf = "127.0.0.1"
        }}
        consul {{
          auto_advertise = false
          server_auto_join = false
          client_auto_join = false
        }}
        "#
    );
    machine.write("nomad.hcl", common + settings);
    let log = File::create(machine.path("home/daemon.log")).unwrap();
    let mut nomad = machine.command("nomad");
    nomad.args(["agent", "-config"]).arg(machine.path("nomad.hcl")).env("CHECKPOINT_DISABLE", "1");
    nomad.uid(user).gid(user).stdout(log.try_clone().unwrap()).stderr(log);
    let mut nomad = nomad.spawn().unwrap();
    std::thread::spawn(move || nomad.wait());
}

/// Gives the test home to `user`. A second call does nothing: the programs are no longer symlinks.
fn hand_over(machine: &TestHome, user: u32) {
    let links = ["inspan", "nomad", "claude"].map(|name| machine.path("bin").join(name));
    if !links[0].is_symlink() {
        return;
    }
    let succeeds = |command: &mut Command| assert!(command.status().unwrap().success());
    succeeds(Command::new("chown").args(["-hR", &format!("{user}:{user}")]).arg(&machine.root));
    // Another user may not be able to follow these links.
    for link in links {
        let Ok(program) = link.canonicalize() else { continue };
        fs::remove_file(&link).unwrap();
        fs::hard_link(&program, &link)
            .unwrap_or_else(|_| succeeds(Command::new("cp").args([program, link])));
    }
}
