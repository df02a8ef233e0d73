//! Submitting and removing jobs.

use hyper::{Method, StatusCode};
use serde_json::{Value, json};

use crate::{Nomad, Result};

/// The name of a job's only group, and of its only task.
pub(crate) const TASK: &str = "inspan";
/// Nomad counts in nanoseconds.
const SECOND: u64 = 1_000_000_000;

/// A `raw_exec` job that runs inspan.
pub struct Job<'a> {
    /// Safe in a path.
    pub id: &'a str,
    pub args: &'a [&'a str],
    pub reach: Reach<'a>,
    /// Whether it needs the pool's CPU and memory, and not the least that will do.
    pub is_heavy: bool,
}

#[derive(Clone, Copy)]
pub enum Reach<'a> {
    AnyWorker,
    /// By its node's id.
    Worker(&'a str),
    EveryWorker,
}

impl Nomad {
    /// Leaves a job of that id as it is, if there is one. Returns whether there was none.
    pub async fn create(&self, job: &Job<'_>) -> Result<bool> {
        let body =
            json!({"Job": self.specification(job), "EnforceIndex": true, "JobModifyIndex": 0});
        let answer = self.send(Method::PUT, "jobs", &[], body.to_string()).await?;
        let exists = String::from_utf8_lossy(&answer.body).contains("job already exists");
        if !answer.status.is_success() && !exists {
            return Err(self.failure(answer.status, &answer.body));
        }
        Ok(!exists)
    }

    /// Stops a job and forgets it, so that its id is free again.
    pub async fn purge(&self, id: &str) -> Result<()> {
        let answer = self
            .send(Method::DELETE, &format!("job/{id}"), &[("purge", "true")], String::new())
            .await?;
        if answer.status == StatusCode::INTERNAL_SERVER_ERROR {
            return Err(self.failure(answer.status, &answer.body));
        }
        Ok(())
    }

    /// Strict: Nomad restarts nothing, moves nothing, and replaces nothing that it has lost sight
    /// of. Even so it starts a task again when its worker reboots, so only a permit starts a run.
    fn specification(&self, job: &Job) -> Value {
        let pool = &self.pool;
        let constraints: Vec<Value> = match job.reach {
            Reach::Worker(id) => vec![constraint("${node.unique.id}", "=", id)],
            _ => pool
                .constraints
                .iter()
                .map(|it| constraint(&it.attribute, &it.operator, &it.value))
                .collect(),
        };
        let (cpu, memory) =
            if job.is_heavy { (pool.cpu_mhz, pool.memory_bytes >> 20) } else { (10, 256) };
        let mut group = json!({
            "Name": TASK,
            "RestartPolicy": {"Attempts": 0, "Mode": "fail"},
            "EphemeralDisk": {"SizeMB": 10},
            "Tasks": [{
                "Name": TASK,
                "Driver": "raw_exec",
                "User": pool.user,
                "Env": pool.env,
                "Config": {"command": pool.command, "args": job.args},
                "Resources": {"CPU": cpu, "MemoryMB": memory},
                "KillTimeout": 15 * SECOND,
                "LogConfig": {"MaxFiles": 1, "MaxFileSizeMB": 1},
            }],
        });
        let is_everywhere = matches!(job.reach, Reach::EveryWorker);
        if !is_everywhere {
            group["ReschedulePolicy"] = json!({"Attempts": 0, "Unlimited": false});
            group["Disconnect"] = json!({
                "LostAfter": 7 * 86_400 * SECOND, "Replace": false, "Reconcile": "keep_original",
            });
        }
        json!({
            "ID": job.id,
            "Type": if is_everywhere { "sysbatch" } else { "batch" },
            "Namespace": self.namespace,
            "NodePool": pool.node_pool,
            "Datacenters": ["*"],
            // Work that has begun gets the next room on its worker. So small a lead preempts nothing.
            "Priority": if matches!(job.reach, Reach::Worker(_)) { 55 } else { 50 },
            "Constraints": constraints,
            "TaskGroups": [group],
        })
    }
}

fn constraint(left: &str, operand: &str, right: &str) -> Value {
    json!({"LTarget": left, "Operand": operand, "RTarget": right})
}
