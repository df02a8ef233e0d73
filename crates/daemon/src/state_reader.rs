//! Read-only access to what the engine has stored.

use std::sync::{Arc, Mutex};

use inspan_core::{Task, TaskId, UserError, World};
use inspan_store::{Reader, StoreError};
use inspan_sys::{Home, files};
use tokio::sync::watch;

use crate::blocking_calls::{RunBlocking, lock};

/// One task, updated each time that a change to it is stored.
pub(crate) type TaskWatch = watch::Receiver<Arc<Task>>;

#[derive(Clone)]
pub(crate) struct StateReader {
    world: watch::Receiver<Arc<World>>,
    write_error: watch::Receiver<Option<UserError>>,
    home: Arc<Home>,
    connection: Arc<Mutex<Reader>>,
}

impl StateReader {
    pub(crate) fn open(
        home: Arc<Home>,
        world: watch::Receiver<Arc<World>>,
        write_error: watch::Receiver<Option<UserError>>,
    ) -> Result<Self, UserError> {
        let connection = Arc::new(Mutex::new(Reader::open(&home.database())?));
        Ok(Self { world, write_error, home, connection })
    }

    /// The world as last stored. It is in memory, and leaves out most settled tasks.
    pub(crate) fn world(&self) -> Arc<World> {
        Arc::clone(&self.world.borrow())
    }

    /// The channel closes if the engine fails.
    pub(crate) fn subscribe(&self) -> watch::Receiver<Arc<World>> {
        self.world.clone()
    }

    /// Why nothing can be stored, if that is so. A host that cannot write its journal reports
    /// nothing, so the free disk space is checked too.
    pub(crate) fn store_error(&self) -> Option<UserError> {
        const NEARLY_FULL: u64 = 256 << 10;
        if let Some(error) = self.write_error.borrow().clone() {
            return Some(error);
        }
        let dir = self.home.dir();
        (files::free_space(dir)? < NEARLY_FULL).then(|| {
            UserError::failure(
                format!("the disk that holds {} is full", dir.display()),
                "free some space",
            )
        })
    }

    /// Runs a short query on the shared connection.
    pub(crate) fn read<T>(
        &self,
        query: impl FnOnce(&Reader) -> Result<T, StoreError>,
    ) -> Result<T, UserError> {
        Ok(query(&lock(&self.connection))?)
    }

    pub(crate) async fn read_async<T: Send + 'static>(
        &self,
        query: impl FnOnce(&Reader) -> Result<T, StoreError> + Send + 'static,
    ) -> Result<T, UserError> {
        self.offload(|state| state.read(query)).await
    }

    /// A separate connection, so that a slow query does not hold up the short ones.
    pub(crate) fn connect(&self) -> Result<Reader, StoreError> {
        Reader::open(&self.home.database())
    }

    /// Reads every task that there has ever been.
    pub(crate) fn scan<T>(&self, keep: impl FnMut(Task) -> Option<T>) -> Result<Vec<T>, UserError> {
        Ok(self.connect()?.filter_map(keep)?)
    }

    pub(crate) fn task(&self, id: TaskId) -> Result<Arc<Task>, UserError> {
        if let Some(task) = self.world().tasks.if_loaded(id) {
            return Ok(Arc::clone(task));
        }
        self.read(|store| store.task(id))?.map(Arc::new).ok_or_else(|| UserError::no_task(id))
    }

    pub(crate) async fn task_async(&self, id: TaskId) -> Result<Arc<Task>, UserError> {
        if let Some(task) = self.world().tasks.if_loaded(id) {
            return Ok(Arc::clone(task));
        }
        self.offload(move |state| state.task(id)).await
    }
}
