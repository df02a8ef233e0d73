//! One suite for every issue tracker.

use std::ops::Deref;

use inspan_testkit::{AUTO, TestHome, assert_has, eventually};
use serde_json::json;

use super::doubles::Doubles;
use super::forges::use_counting_agent;
use crate::gitea::Gitea;

/// What a team does on a tracker. Its issues are numbered from 1, in the order of their making.
trait Tracker: Deref<Target = TestHome> {
    fn set_config(&self, lines: &str);
    fn add_issue(&self, number: u32, label: &str, blocker: Option<u32>);
    /// The arguments with which `watch` finds the label `a&b`.
    fn filter(&self) -> &str;
    fn name(&self, number: u32) -> String;
    fn close(&self, number: u32);
    fn is_closed(&self, number: u32) -> bool;
    /// How many links to `url` it has.
    fn links(&self, number: u32, url: &str) -> usize;
}

super::on_each! {
    a_watch_adds_each_issue_once_waits_for_blockers_and_reports_back:
    github => Doubles::new("github", ""),
    gitlab => Doubles::new("gitlab", ""),
    linear => Doubles::new("gitlab", "linear"),
    jira => Doubles::new("gitlab", "jira"),
    gitea => Gitea::new(""),
}

fn a_watch_adds_each_issue_once_waits_for_blockers_and_reports_back(s: impl Tracker) {
    s.set_config("ci_wait = '0s'");
    use_counting_agent(&s);
    s.add_issue(1, "other", None);
    s.add_issue(2, "a&b", Some(1));
    s.add_issue(3, "a&b", None);
    s.arm("issue-after-telling");
    s.sh(&format!("inspan watch {} {AUTO} --merge --no-sandbox", s.filter()));
    eventually("the tasks", || s.count("list --all") == 2);
    let blocked = s.has_reason(1, "It starts once the issue");
    assert_eq!(blocked["issue"]["name"], s.name(2));
    let url = blocked["issue"]["url"].as_str().unwrap();
    assert_eq!(s.sh(&format!("inspan add --issue '{url}'")), "1");

    let task = s.reaches(2, "done");
    assert_has!(s.messages_to(2)[0], "Issue 3");
    eventually("its closing", || s.show(2)["settled"] == true && s.is_closed(3));
    assert_eq!(s.links(3, task["repos"][0]["pr_url"].as_str().unwrap()), 1);
    let work = s.sh(&format!("git show {}:c2; ls ../faults", task["repos"][0]["head"]));
    assert_eq!(work, "1", "a token reached the agent, or the daemon was not killed");
    let again = format!("inspan add --issue '{}' --key again", s.name(3));
    assert_has!(s.try_sh(&again).ends(5).err, "is closed");

    s.kill_daemon();
    s.close(1);
    s.close(2);
    let ask = s.ask(1, "stuck");
    assert_has!(ask["question"], url, "has been closed");
    assert!(s.messages_to(1).is_empty());
    s.answer(&ask, "start");
    s.reaches(1, "done");
    s.sh("inspan schedule run 1");
    assert_eq!(s.count("list --all"), 2);
}

impl Tracker for Doubles {
    fn set_config(&self, lines: &str) {
        self.configure(lines);
    }

    fn add_issue(&self, number: u32, label: &str, blocker: Option<u32>) {
        let title = format!("Issue {number}");
        let (numbers, names) =
            (Vec::from_iter(blocker), Vec::from_iter(blocker.map(|other| self.name(other))));
        match self.tracker {
            "" => self.put(
                "issues",
                json!({"number": number, "title": title, "labels": [label], "blockers": numbers}),
            ),
            _ => self.put(
                "tickets",
                json!({"id": self.name(number), "title": title, "label": label, "blockers": names}),
            ),
        }
    }

    fn filter(&self) -> &str {
        match self.tracker {
            "linear" => "--linear 'a&b'",
            "jira" => "--jira 'labels = \"a&b\" order by rank'",
            _ => "'a&b'",
        }
    }

    fn name(&self, number: u32) -> String {
        format!("{}{number}", if self.tracker.is_empty() { "#" } else { "ENG-" })
    }

    fn close(&self, number: u32) {
        match self.tracker {
            "" => self.put("issues", json!({"number": number, "state": "closed"})),
            _ => self.put("tickets", json!({"id": self.name(number), "stage": "completed"})),
        }
    }

    fn is_closed(&self, number: u32) -> bool {
        let state = self.state();
        let index = number as usize - 1;
        state["issues"][index]["state"] == "closed"
            || state["tickets"][index]["stage"] == "completed"
    }

    fn links(&self, number: u32, url: &str) -> usize {
        let comments =
            self.records("comments").into_iter().filter(|comment| comment["on"] == number);
        let changes = self
            .records("changes")
            .into_iter()
            .filter(|change| change.to_string().contains(&self.name(number)));
        comments.chain(changes).filter(|record| record.to_string().contains(url)).count()
    }
}

impl Tracker for Gitea {
    fn set_config(&self, lines: &str) {
        self.configure_with_forge(lines);
    }

    fn add_issue(&self, number: u32, label: &str, blocker: Option<u32>) {
        let labels = self.get("labels");
        let known = labels.as_array().unwrap().iter().find(|known| known["name"] == label).cloned();
        let label = known.unwrap_or_else(|| {
            self.post("owner", "labels", json!({"name": label, "color": "#000000"}))
        });
        self.post(
            "owner",
            "issues",
            json!({"title": format!("Issue {number}"), "labels": [label["id"]]}),
        );
        if let Some(index) = blocker {
            let blocker = json!({"owner": "owner", "repo": "repo", "index": index});
            self.post("owner", &format!("issues/{number}/dependencies"), blocker);
        }
    }

    fn filter(&self) -> &str {
        "'a&b'"
    }

    fn name(&self, number: u32) -> String {
        format!("#{number}")
    }

    fn close(&self, number: u32) {
        self.call(
            "owner",
            "PATCH",
            &format!("repos/owner/repo/issues/{number}"),
            json!({"state": "closed"}),
        );
    }

    fn is_closed(&self, number: u32) -> bool {
        self.get(&format!("issues/{number}"))["state"] == "closed"
    }

    fn links(&self, number: u32, url: &str) -> usize {
        self.get(&format!("issues/{number}/comments"))
            .to_string()
            .matches(&format!("opened {url}"))
            .count()
    }
}
