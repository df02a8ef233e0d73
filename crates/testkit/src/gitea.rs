//! Starting a real Gitea, in a network namespace of the test's own.

use std::net::TcpStream;
use std::process::{Child, Stdio};

use crate::{TestHome, ports, until};

pub struct GiteaServer {
    /// With its port.
    pub host: String,
    /// Each user, with their token.
    pub tokens: Vec<(&'static str, String)>,
    process: Child,
}

impl GiteaServer {
    /// The test home must have `gitea` and `unshare` on its `PATH`. A push creates a repository.
    pub fn start(home: &TestHome, users: &[&'static str]) -> Self {
        let [port] = ports();
        let host = format!("127.0.0.1:{port}");
        // Queues in memory are quicker. But one that drops duplicates can take an item for still
        // queued after it has been handled, and a pull request is then being checked for ever.
        home.write(
            "gitea/custom/conf/app.ini",
            format!(
                "[server]\nHTTP_ADDR = 127.0.0.1\nHTTP_PORT = {port}\nROOT_URL = http://{host}\nDISABLE_SSH = true\n\
                 [database]\nDB_TYPE = sqlite3\nSQLITE_JOURNAL_MODE = WAL\nSQLITE_TIMEOUT = 20000\n\
                 [repository]\nENABLE_PUSH_CREATE_USER = true\n\
                 [security]\nINSTALL_LOCK = true\n[log]\nLEVEL = Error\n[queue]\nTYPE = channel\n\
                 [queue.pr_patch_checker]\nTYPE = level\n"
            ),
        );
        // It will not run as root.
        home.program(
            "bin/forge",
            "cd $ROOT/gitea; HOME=$PWD USER=git \
             exec unshare --map-user=1000 --map-group=1000 gitea -w $PWD \"$@\"",
        );
        home.sh("forge migrate");
        let add_user = |name: &&'static str| {
            let said = home.sh(&format!(
                "forge admin user create --username {name} --email {name}@example.com \
                 --password a-password --must-change-password=false --access-token --access-token-scopes all"
            ));
            (*name, said.split_whitespace().find(|word| word.len() == 40).unwrap().to_owned())
        };
        let tokens = users.iter().map(add_user).collect();
        let process = home.command("forge").arg("web").stdout(Stdio::null()).spawn().unwrap();
        until("Gitea", || TcpStream::connect(&host).ok());
        Self { host, tokens, process }
    }
}

impl Drop for GiteaServer {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}
