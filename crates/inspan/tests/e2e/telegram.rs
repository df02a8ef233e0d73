//! The Telegram bot, against a double of the Bot API.

use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};

use inspan_testkit::{TestHome, assert_has, eventually, until};
use serde_json::{Value, json};

use crate::agent_fixture::{http, install};
use crate::test_home;

const DOUBLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/e2e/node/telegram.js");
const TOKEN: &str = "telegram_token = '42:the-token'";
const OWNER: i64 = 7;
const STRANGER: i64 = 8;

struct Telegram {
    url: String,
    server: Child,
}

impl Telegram {
    fn new(settings: &str) -> (TestHome, Self) {
        let s = test_home();
        install(&s, "node");
        let mut server = s.command("node").arg(DOUBLE).stdout(Stdio::piped()).spawn().unwrap();
        let url = BufReader::new(server.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        let telegram = Self { url, server };
        telegram.set(json!({"chats": [OWNER, STRANGER]}));
        telegram.configure(&s, settings);
        (s, telegram)
    }

    fn paired() -> (TestHome, Self) {
        Self::new(&format!("{TOKEN}\ntelegram_chat = {OWNER}"))
    }

    fn configure(&self, s: &TestHome, settings: &str) {
        s.configure(&format!("[notify]\ntelegram_api = '{}'\n{settings}", self.url));
    }

    fn set(&self, parts: Value) -> Value {
        http("POST", &format!("{}/_", self.url), "", parts)
    }

    fn messages(&self, words: &str) -> Vec<Value> {
        let all: Vec<Value> =
            serde_json::from_value(self.set(json!({}))["messages"].take()).unwrap();
        all.into_iter()
            .filter(|message| message["text"].as_str().unwrap().contains(words))
            .collect()
    }

    fn message(&self, words: &str) -> Value {
        until(words, || self.messages(words).pop())
    }

    fn update(&self, update: Value) {
        http("POST", &format!("{}/_update", self.url), "", update);
    }

    fn write(&self, chat: i64, text: &str, reply_to: Option<&Value>) {
        let message = json!({"message_id": 900, "chat": {"id": chat}, "text": text, "reply_to_message": reply_to});
        self.update(json!({"message": message}));
    }

    fn press(&self, user: i64, message: &Value, label: &str) {
        let mut rows = message["reply_markup"]["inline_keyboard"].as_array().unwrap().iter();
        let data = &rows.find(|row| row[0]["text"] == label).unwrap()[0]["callback_data"];
        self.update(json!({"callback_query": {"id": "1", "from": {"id": user}, "message": message, "data": data}}));
    }

    /// Waits until the daemon has confirmed every update.
    fn is_heard(&self) {
        eventually("the updates to be read", || self.set(json!({}))["updates"] == json!([]));
    }
}

impl Drop for Telegram {
    fn drop(&mut self) {
        let violations = self.set(json!({}))["violations"].take();
        let _ = self.server.kill().and_then(|()| self.server.wait());
        assert!(violations == json!([]) || std::thread::panicking(), "{violations}");
    }
}

#[test]
#[ignore = "run by `cargo xtask e2e`"]
fn only_the_paired_chat_is_heard_and_its_buttons_and_replies_decide() {
    let (s, telegram) = Telegram::new(TOKEN);
    s.ask(s.add("touch c$TURN", "--check true --title '<b>_c_'"), "approval");
    let code = s.json("notify pair")["code"].as_str().unwrap().to_owned();
    telegram.write(STRANGER, "/start guess", None);
    telegram.write(-100, &format!("/start {code}"), None);
    telegram.write(OWNER, &format!("/start {code}"), None);
    telegram.write(STRANGER, &format!("/start {code}"), None);
    let first = telegram.message("Task 1 (<b>_c_) needs you");
    assert_has!(first["text"], "Check: `true` passed", "Reply to this message to send it back");

    telegram.press(STRANGER, &first, "approve");
    telegram.write(STRANGER, "touch stranger", Some(&first));
    telegram.write(STRANGER, "/add touch stranger", None);
    telegram.write(OWNER, "/Approve.", Some(&first));
    telegram.write(OWNER, "LGTM", Some(&first));
    telegram.is_heard();
    assert_eq!((s.count("list"), s.show(1)["asks"][0]["id"].as_str()), (1, Some("a1")));

    telegram.write(OWNER, "One more, please", Some(&first));
    let second = telegram.message("2 files");
    telegram.press(OWNER, &first, "approve");
    telegram.message("is out of date");
    assert!(s.landed().is_empty());
    telegram.press(OWNER, &second, "approve");
    telegram.message("It landed on main");
    assert_eq!(s.sh("ls"), "a\nb\nc1\nc2");
    assert_has!(s.messages_to(1)[1], "One more, please");
    assert!(telegram.messages("").iter().all(|message| message["chat"]["id"] == OWNER));
    assert_has!(telegram.set(json!({}))["toasts"], "is out of date", "you answered `approve`");
}

#[test]
#[ignore = "run by `cargo xtask e2e`"]
fn a_task_is_added_once_through_a_crash_and_its_long_question_is_answered_by_a_reply() {
    let (s, telegram) = Telegram::paired();
    s.reaches(s.add_auto("touch c"), "done");
    s.arm("telegram-before-confirming");
    let ask = "[ $TURN != 1 ] || inspan ask Which --detail \"$(yes 😀 | head -n 9000)\"";
    telegram.write(OWNER, &format!("/add {ask}"), None);
    s.at_point("telegram-before-confirming");
    s.sh("inspan daemon start");
    telegram.message("added already, as task 2");
    telegram.set(json!({"floods": 1}));
    telegram.write(OWNER, "/tmp is the place", Some(&telegram.message("needs you: Which")));
    assert_has!(
        until("the answer", || s.messages_to(2).get(1).cloned()),
        "answers: /tmp is the place"
    );

    s.new_repo("other");
    s.add("true", "--paused --repo ../other");
    telegram.write(OWNER, "/add touch e", None);
    let which = telegram.message("Which repository");
    telegram.press(OWNER, &which, "other");
    telegram.press(OWNER, &which, "repo");
    telegram.message("added already, as task 4");
    assert_eq!(s.count("list --all"), 4);
    assert!(s.show(4)["repos"][0]["path"].as_str().unwrap().ends_with("/other"));
    telegram.write(OWNER, "/brief@night_bot", None);
    assert_has!(telegram.message("Since ")["text"], "Done:", "Task 1, touch c");
}

#[test]
#[ignore = "run by `cargo xtask e2e`"]
fn a_wrong_token_or_chat_gets_its_remedy_and_loses_no_ask() {
    let (s, telegram) = Telegram::new("telegram_token = '42:wrong'");
    s.ask(s.add("touch c", ""), "approval");
    let test = || s.try_sh("inspan notify test").ends(1).out;
    assert_has!(test(), "does not know the bot's token", "@BotFather");
    assert_has!(s.try_sh("inspan notify pair").ends(1).err, "@BotFather");
    telegram.configure(&s, TOKEN);
    assert_has!(test(), "no Telegram chat is paired", "inspan notify pair");
    telegram.configure(&s, &format!("{TOKEN}\ntelegram_chat = 99"));
    assert_has!(test(), "chat not found", "press Start");

    telegram.configure(&s, &format!("{TOKEN}\ntelegram_chat = {OWNER}"));
    telegram.message("Task 1 (touch c) needs you");
    assert!(!s.read("home/daemon.log").contains("the-token"));
}
