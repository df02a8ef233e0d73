//! Submitting and removing jobs.

use reqwest::{Method, StatusCode};
use serde_json::{Value, json};

use crate::nomad::client::NomadClient;
use crate::nomad::error::Result;

/// The name of a job's only group, and of its only task.
pub(crate) const TASK: &str = "inspan";
/// Nomad counts in nanoseconds.
const SECOND: u64 = 1_000_000_000;

/// A `raw_exec` job that runs inspan.
pub struct Job<'a> {
    /// Must be safe to put in a URL path.
    pub id: &'a str,
    pub args: &'a [&'a str],
    pub run_on: JobPlacement<'a>,
    /// Whether it needs the pool's CPU and memory, rather than a minimum.
    pub needs_pool_resources: bool,
}

#[derive(Clone, Copy)]
pub enum JobPlacement<'a> {
    AnyWorker,
    /// By its node's id.
    Worker(&'a str),
    EveryWorker,
}

impl NomadClient {
    /// Returns false, and changes nothing, if a job with that id exists.
    pub async fn create(&self, job: &Job<'_>) -> Result<bool> {
        let body =
            json!({"Job": self.specification(job), "EnforceIndex": true, "JobModifyIndex": 0});
        let reply = self.send(self.request(Method::PUT, "jobs").json(&body)).await?;
        let exists = String::from_utf8_lossy(&reply.body).contains("job already exists");
        if !reply.status.is_success() && !exists {
            return Err(self.classify_reply(&reply));
        }
        Ok(!exists)
    }

    /// Stops a job and forgets it, so that its id is free again.
    pub async fn purge(&self, id: &str) -> Result<()> {
        let request = self.request(Method::DELETE, &format!("job/{id}"));
        let reply = self.send(request.query(&[("purge", "true")])).await?;
        if reply.status == StatusCode::INTERNAL_SERVER_ERROR {
            return Err(self.classify_reply(&reply));
        }
        Ok(())
    }

    /// Tells Nomad never to restart, reschedule or replace the task, even if its worker disconnects.
    /// Nomad still restarts it when the worker reboots, which is why a run needs a permit to start.
    fn specification(&self, job: &Job) -> Value {
        let pool = &self.pool;
        let constraints: Vec<Value> = match job.run_on {
            JobPlacement::Worker(id) => vec![constraint("${node.unique.id}", "=", id)],
            _ => pool
                .constraints
                .iter()
                .map(|rule| constraint(&rule.attribute, &rule.operator, &rule.value))
                .collect(),
        };
        let resources = if job.needs_pool_resources {
            json!({"CPU": pool.cpu, "MemoryMB": pool.memory >> 20})
        } else {
            json!({"CPU": 10, "MemoryMB": 256})
        };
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
                "Resources": resources,
                "KillTimeout": 15 * SECOND,
                "LogConfig": {"MaxFiles": 1, "MaxFileSizeMB": 1},
            }],
        });
        let is_everywhere = matches!(job.run_on, JobPlacement::EveryWorker);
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
            // A task that has started goes first on its worker. The gap is too small to preempt.
            "Priority": if matches!(job.run_on, JobPlacement::Worker(_)) { 55 } else { 50 },
            "Constraints": constraints,
            "TaskGroups": [group],
        })
    }
}

fn constraint(left: &str, operand: &str, right: &str) -> Value {
    json!({"LTarget": left, "Operand": operand, "RTarget": right})
}
