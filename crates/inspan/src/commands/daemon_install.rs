//! `daemon install`: a systemd user unit, or a launchd agent.

use std::path::{Path, PathBuf};

use inspan_core::{UserError, text};
use inspan_sys::{IoContext, files};
use serde_json::json;

use crate::Context;
use crate::printer::{PLAIN, paint};

/// The variables that the daemon needs to find the same home, and git.
const VARIABLES: [&str; 4] = ["INSPAN_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "PATH"];

struct Service {
    program: String,
    log: String,
    variables: Vec<(&'static str, String)>,
}

pub(super) fn install(print: bool, cx: &Context) -> Result<(), UserError> {
    let home = &cx.client.home;
    let environment = home.child_environment(cx.client.environment.clone());
    let variable =
        |name| Some(environment.get(name)?.to_str()?.to_owned()).filter(|value| !value.is_empty());
    let service = Service {
        program: std::env::current_exe().at("find", "inspan itself")?.display().to_string(),
        log: home.daemon_log().display().to_string(),
        variables: VARIABLES.into_iter().filter_map(|name| Some((name, variable(name)?))).collect(),
    };
    let user_home =
        variable("HOME").ok_or_else(|| UserError::failure("HOME is not set", "set it"))?;
    let (path, contents, enable) = if cfg!(target_os = "macos") {
        let path = Path::new(&user_home).join("Library/LaunchAgents/inspan.plist");
        let enable = format!("launchctl bootstrap gui/$(id -u) {}", path.display());
        (path, service.launchd(), enable)
    } else {
        let config = variable("XDG_CONFIG_HOME")
            .map_or(Path::new(&user_home).join(".config"), PathBuf::from);
        let enable =
            "systemctl --user daemon-reload && systemctl --user enable --now inspan".to_owned();
        (config.join("systemd/user/inspan.service"), service.systemd(), enable)
    };
    if print {
        cx.out.data(&json!({"path": path, "contents": contents}), |_| {
            text::printable(contents.trim_end())
        });
        return Ok(());
    }
    home.create()?;
    files::private_dir(&path.with_file_name(""))?;
    if let Some(old) = std::fs::read(&path).ok().filter(|old| old != contents.as_bytes()) {
        let kept = files::with_suffix(&path, ".bak");
        files::replace(&kept, &old)?;
        crate::printer::warn(format!("the file that was there is now {}", kept.display()));
    }
    files::replace(&path, contents.as_bytes())?;
    cx.out.data(&json!({"path": path, "enable": enable}), |_| paint(PLAIN, path.display()));
    cx.out.info(format!("To use it from now on: inspan daemon stop && {enable}"));
    Ok(())
}

impl Service {
    fn systemd(&self) -> String {
        let quote = |text: &str| {
            let text = text.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n");
            format!("\"{}\"", text.replace('%', "%%"))
        };
        let variables = self
            .variables
            .iter()
            .map(|(name, value)| format!("Environment={}\n", quote(&format!("{name}={value}"))));
        format!(
            "[Unit]\n\
             Description=inspan daemon\n\n\
             [Service]\n\
             ExecStart={} daemon run\n\
             {}\
             StandardError=append:{}\n\
             # Hosts outlive the daemon, so stopping it must leave the rest of its cgroup alone.\n\
             KillMode=process\n\
             # An agent that runs out of memory is no reason to stop the daemon.\n\
             OOMPolicy=continue\n\
             Restart=on-failure\n\
             # A command has started a daemon already.\n\
             RestartPreventExitStatus=5\n\n\
             [Install]\n\
             WantedBy=default.target\n",
            quote(&self.program),
            variables.collect::<String>(),
            self.log.replace('%', "%%").replace('\n', " "),
        )
    }

    /// Without `ProcessType`, launchd limits the CPU and disk use of the daemon and of every agent
    /// and check that it starts.
    fn launchd(&self) -> String {
        let string = |text: &str| {
            format!("<string>{}</string>", text.replace('&', "&amp;").replace('<', "&lt;"))
        };
        let variables = self
            .variables
            .iter()
            .map(|(name, value)| format!("<key>{name}</key>{}", string(value)));
        format!(
            "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n\
             <plist version=\"1.0\"><dict>\n\
             <key>Label</key><string>inspan</string>\n\
             <key>ProgramArguments</key><array>{}<string>daemon</string><string>run</string></array>\n\
             <key>EnvironmentVariables</key><dict>{}</dict>\n\
             <key>StandardErrorPath</key>{}\n\
             <key>RunAtLoad</key><true/>\n\
             <key>KeepAlive</key><dict><key>Crashed</key><true/></dict>\n\
             <key>ProcessType</key><string>Interactive</string>\n\
             <key>AbandonProcessGroup</key><true/>\n\
             </dict></plist>\n",
            string(&self.program),
            variables.collect::<String>(),
            string(&self.log),
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn launchd_does_not_throttle_the_agents() {
        let service =
            Service { program: "/inspan".into(), log: "/log".into(), variables: Vec::new() };
        assert!(service.launchd().contains("<key>ProcessType</key><string>Interactive</string>"));
    }

    #[test]
    fn odd_paths_stay_text_in_both_formats() {
        let variables = vec![("INSPAN_HOME", "/50% \"<a&b>\"".to_owned())];
        let service = Service { program: "/my bin/inspan".into(), log: "/log".into(), variables };
        assert!(service.systemd().contains("ExecStart=\"/my bin/inspan\" daemon run\n"));
        assert!(service.systemd().contains(r#"Environment="INSPAN_HOME=/50%% \"<a&b>\"""#));
        assert!(service.launchd().contains("<string>/50% \"&lt;a&amp;b>\"</string>"));
    }
}
