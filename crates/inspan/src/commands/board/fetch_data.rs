//! Fetches the data that the board subscribes to, and fetches it again only when the daemon reports
//! a change.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use inspan_board::tui::{FetchedData, Subscription};
use inspan_board::{LOG_TAIL, report_start};
use inspan_core::{TaskId, UserError};
use inspan_protocol::api::{LogQuery, RepoQuery, ReportQuery};
use inspan_protocol::board::ChangeNotice;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use tokio::sync::{broadcast, mpsc};
use tokio::task::{JoinHandle, spawn_local};

use crate::client::{Client, url};

/// The delay before reconnecting after the change stream fails.
const RETRY_DELAY: Duration = Duration::from_secs(2);
/// The minimum time between two reports, since each reads every task.
const REPORT_INTERVAL: Duration = Duration::from_secs(2);

pub(super) enum BoardUpdate {
    Data(Subscription, Box<Result<FetchedData, UserError>>),
    /// `None` while the daemon is unreachable.
    OpenAsks(Option<usize>),
    Answer(Result<(Option<TaskId>, Vec<String>), UserError>),
}

pub(super) struct Subscriptions {
    fetcher: DataFetcher,
    updates: mpsc::Receiver<BoardUpdate>,
    running: BTreeMap<Subscription, JoinHandle<()>>,
}

#[derive(Clone)]
struct DataFetcher {
    client: Rc<Client>,
    updates: mpsc::Sender<BoardUpdate>,
    changes: broadcast::Sender<ChangeNotice>,
}

impl Subscriptions {
    pub(super) fn start(client: Rc<Client>) -> Self {
        let (sender, updates) = mpsc::channel(16);
        let fetcher = DataFetcher { client, updates: sender, changes: broadcast::Sender::new(64) };
        spawn_local(fetcher.clone().follow_changes());
        Self { fetcher, updates, running: BTreeMap::new() }
    }

    pub(super) fn set_subscriptions(&mut self, subscriptions: Vec<Subscription>) {
        for (_, task) in
            self.running.extract_if(.., |subscription, _| !subscriptions.contains(subscription))
        {
            task.abort();
        }
        for subscription in subscriptions {
            self.running
                .entry(subscription.clone())
                .or_insert_with(|| spawn_local(self.fetcher.clone().keep_current(subscription)));
        }
    }

    pub(super) async fn next(&mut self) -> BoardUpdate {
        self.updates.recv().await.unwrap_or(BoardUpdate::OpenAsks(None))
    }

    /// For a change that the daemon does not report, as when a preview starts.
    pub(super) fn fetch_again(&self) {
        let _ = self.fetcher.changes.send(ChangeNotice { open_asks: 0, tasks: None });
    }

    pub(super) fn sender(&self) -> mpsc::Sender<BoardUpdate> {
        self.fetcher.updates.clone()
    }
}

impl DataFetcher {
    async fn follow_changes(self) {
        let mut stream = self.client.stream();
        loop {
            // The stream calls this each time that it has to connect.
            let route = || {
                let _ = self.updates.try_send(BoardUpdate::OpenAsks(None));
                "/v1/changes".to_owned()
            };
            match stream.next::<ChangeNotice>(route).await {
                Ok(Some(change)) => {
                    let _ = self.updates.send(BoardUpdate::OpenAsks(Some(change.open_asks))).await;
                    let _ = self.changes.send(change);
                }
                _ => tokio::time::sleep(RETRY_DELAY).await,
            }
        }
    }

    async fn send_data(&self, subscription: &Subscription, data: Result<FetchedData, UserError>) {
        let _ = self.updates.send(BoardUpdate::Data(subscription.clone(), Box::new(data))).await;
    }

    async fn keep_current(self, subscription: Subscription) {
        let mut changes = self.changes.subscribe();
        loop {
            match self.read(&subscription).await.transpose() {
                Some(data) => self.send_data(&subscription, data).await,
                None => return,
            }
            let task = match subscription {
                Subscription::Diff(..) => return,
                Subscription::Task(id) | Subscription::Timeline(id) => Some(id),
                _ => None,
            };
            if subscription == Subscription::Report {
                tokio::time::sleep(REPORT_INTERVAL).await;
            }
            let is_unrelated = |change: ChangeNotice| {
                task.zip(change.tasks).is_some_and(|(id, changed)| !changed.contains(&id))
            };
            while changes.recv().await.is_ok_and(is_unrelated) {}
            // The next fetch covers every change so far, so skip the backlog.
            changes = changes.resubscribe();
        }
    }

    /// Fetches the data once. For a stream, it sends each item itself and returns `None` at the
    /// end.
    async fn read(&self, subscription: &Subscription) -> Result<Option<FetchedData>, UserError> {
        let client = &self.client;
        let mut stream = self.client.stream();
        Ok(Some(match subscription {
            Subscription::Board(query) => {
                FetchedData::Board(client.get(&url("/v1/board", query)).await?)
            }
            Subscription::Task(id) | Subscription::TaskToEdit(id) => {
                FetchedData::Task(Box::new(client.task(*id).await?))
            }
            Subscription::Timeline(id) => {
                FetchedData::Timeline(client.get(&format!("/v1/tasks/{id}/timeline")).await?)
            }
            Subscription::Diff(id, part, _) => {
                FetchedData::Diff(Box::new(client.diff(*id, *part).await?))
            }
            Subscription::Brief => FetchedData::Brief(client.get("/v1/brief").await?),
            Subscription::Schedules => FetchedData::Schedules(client.get("/v1/schedules").await?),
            Subscription::Capacity => FetchedData::Capacity(client.get("/v1/agents").await?),
            Subscription::Catalog(repo) => FetchedData::Catalog(
                client.get(&url("/v1/catalog", RepoQuery { repo: repo.clone() })).await?,
            ),
            Subscription::Report => {
                let since = report_start(Timestamp::now(), &TimeZone::system());
                FetchedData::Report(client.get(&url("/v1/report", ReportQuery { since })).await?)
            }
            Subscription::Log(id, run, _) => {
                let tail = Some(LOG_TAIL);
                let mut query = LogQuery { follow: true, tail, run: *run, ..LogQuery::default() };
                while let Some(item) =
                    stream.next(|| url(&format!("/v1/tasks/{id}/log"), &query)).await?
                {
                    query.pass(&item);
                    self.send_data(subscription, Ok(FetchedData::Log(item))).await;
                }
                return Ok(None);
            }
            Subscription::Terminal(id) => {
                while let Some(cells) = stream.next(|| format!("/v1/tasks/{id}/terminal")).await? {
                    self.send_data(subscription, Ok(FetchedData::Terminal(cells))).await;
                }
                return Ok(None);
            }
        }))
    }
}
