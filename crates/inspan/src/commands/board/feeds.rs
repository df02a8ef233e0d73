//! Keeping what the board wants current. Nothing is read again until the daemon says that it may
//! have changed.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use inspan_board::tui::{Data, Subscription};
use inspan_board::{LOG_TAIL, report_start};
use inspan_core::{Refusal, TaskId};
use inspan_protocol::api::{LogQuery, RepoQuery, ReportQuery};
use inspan_protocol::board::Change;
use jiff::Timestamp;
use tokio::sync::{broadcast, mpsc};
use tokio::task::{JoinHandle, spawn_local};

use crate::client::{Client, url};

/// After a stream is refused.
const RETRY: Duration = Duration::from_secs(2);
/// The least time between two reports, which read every task.
const REPORT_PACE: Duration = Duration::from_secs(2);

pub(super) enum News {
    Data(Subscription, Box<Result<Data, Refusal>>),
    /// `None` while the daemon is away.
    OpenAsks(Option<usize>),
    Answer(Result<Option<TaskId>, Refusal>),
}

pub(super) struct Feeds {
    feed: Feed,
    news: mpsc::Receiver<News>,
    running: BTreeMap<Subscription, JoinHandle<()>>,
}

#[derive(Clone)]
struct Feed {
    client: Rc<Client>,
    news: mpsc::Sender<News>,
    changes: broadcast::Sender<Change>,
}

impl Feeds {
    pub(super) fn start(client: Rc<Client>) -> Self {
        let (sender, news) = mpsc::channel(16);
        let feed = Feed { client, news: sender, changes: broadcast::Sender::new(64) };
        spawn_local(feed.clone().listen());
        Self { feed, news, running: BTreeMap::new() }
    }

    pub(super) fn keep(&mut self, wants: Vec<Subscription>) {
        self.running.extract_if(.., |want, _| !wants.contains(want)).for_each(|(_, it)| it.abort());
        for want in wants {
            self.running
                .entry(want.clone())
                .or_insert_with(|| spawn_local(self.feed.clone().supply(want)));
        }
    }

    pub(super) async fn next(&mut self) -> News {
        self.news.recv().await.unwrap_or(News::OpenAsks(None))
    }

    pub(super) fn sender(&self) -> mpsc::Sender<News> {
        self.feed.news.clone()
    }
}

impl Feed {
    async fn listen(self) {
        let mut stream = self.client.stream();
        loop {
            // It is asked where to go whenever it has no connection.
            let route = || {
                let _ = self.news.try_send(News::OpenAsks(None));
                "/v1/changes".to_owned()
            };
            match stream.next::<Change>(route).await {
                Ok(Some(change)) => {
                    let _ = self.news.send(News::OpenAsks(Some(change.open_asks))).await;
                    let _ = self.changes.send(change);
                }
                _ => tokio::time::sleep(RETRY).await,
            }
        }
    }

    async fn tell(&self, want: &Subscription, data: Result<Data, Refusal>) {
        let _ = self.news.send(News::Data(want.clone(), Box::new(data))).await;
    }

    async fn supply(self, want: Subscription) {
        let mut changes = self.changes.subscribe();
        loop {
            match self.read(&want).await.transpose() {
                Some(data) => self.tell(&want, data).await,
                None => return,
            }
            let task = match want {
                Subscription::Diff(..) => return,
                Subscription::Task(id) | Subscription::Timeline(id) => Some(id),
                _ => None,
            };
            if want == Subscription::Report {
                tokio::time::sleep(REPORT_PACE).await;
            }
            let is_of_others =
                |it: Change| task.zip(it.tasks).is_some_and(|(id, changed)| !changed.contains(&id));
            while changes.recv().await.is_ok_and(is_of_others) {}
            // The next reading answers for every change so far.
            changes = changes.resubscribe();
        }
    }

    /// `None` once a stream has ended, having told of each item itself.
    async fn read(&self, want: &Subscription) -> Result<Option<Data>, Refusal> {
        let (client, mut stream) = (&self.client, self.client.stream());
        Ok(Some(match want {
            Subscription::Board(query) => Data::Board(client.get(&url("/v1/board", query)).await?),
            Subscription::Task(id) => Data::Task(Box::new(client.task(*id).await?)),
            Subscription::Timeline(id) => {
                Data::Timeline(client.get(&format!("/v1/tasks/{id}/timeline")).await?)
            }
            Subscription::Diff(id, _) => Data::Diff(client.diff(*id).await?),
            Subscription::Schedules => Data::Schedules(client.get("/v1/schedules").await?),
            Subscription::Capacity => Data::Capacity(client.get("/v1/agents").await?),
            Subscription::Catalog(repo) => Data::Catalog(
                client.get(&url("/v1/catalog", RepoQuery { repo: repo.clone() })).await?,
            ),
            Subscription::Report => {
                let since = report_start(Timestamp::now());
                Data::Report(client.get(&url("/v1/report", ReportQuery { since })).await?)
            }
            Subscription::Log(id, run, _) => {
                let mut place = LogQuery {
                    follow: true,
                    tail: Some(LOG_TAIL),
                    run: *run,
                    ..LogQuery::default()
                };
                while let Some(item) =
                    stream.next(|| url(&format!("/v1/tasks/{id}/log"), &place)).await?
                {
                    place.pass(&item);
                    self.tell(want, Ok(Data::Log(item))).await;
                }
                return Ok(None);
            }
            Subscription::Terminal(id) => {
                while let Some(cells) = stream.next(|| format!("/v1/tasks/{id}/terminal")).await? {
                    self.tell(want, Ok(Data::Terminal(cells))).await;
                }
                return Ok(None);
            }
        }))
    }
}
