//! Carries out cells' requests: at the servers, in the store, or among the kept outputs.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::Result;
use futures::future::{AbortHandle, BoxFuture, abortable};
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use serde_json::Value;

use super::lanes::Lanes;
use super::preparer::Preparer;
use super::store::Store;
use super::writer::Writer;
use crate::grants::{GrantClient, Packages};
use crate::protocol::{Answer, LookupRequest, StoreRequest, ToolCall};
use crate::search::{ReportedServers, Search};
use crate::session::state::calls::open::Target;
use crate::session::state::core::Input;
use crate::session::state::effects::{Job, RequestId};
use crate::session::state::resume::record;
use crate::tools::{CellValue, ElicitationSender, PreparedCall};

#[derive(Clone, PartialEq, Eq, Hash)]
enum Lane {
    Resolving(String),
    Calling(String),
    Other,
}

enum Stage {
    Waiting(Job),
    Running(AbortHandle),
}

enum Ended {
    Resolved(Box<ToolCall>, Result<PreparedCall>),
    Answered(Answer),
}

/// What jobs work with.
pub struct Services {
    pub search: Arc<Search>,
    pub store: Store,
    pub preparer: Arc<Preparer>,
    pub writer: Writer,
    pub asker: ElicitationSender,
    pub gate: GrantClient,
    pub packages: Packages,
}

pub struct Jobs {
    services: Services,
    reported: Arc<ReportedServers>,
    lanes: Lanes<Lane, RequestId>,
    stages: HashMap<RequestId, Stage>,
    /// Calls between their resolution and the verdict on them.
    resolved: HashMap<RequestId, PreparedCall>,
    running: FuturesUnordered<BoxFuture<'static, (RequestId, Lane, Option<Ended>)>>,
}

impl Jobs {
    pub fn new(services: Services) -> Self {
        Self {
            services,
            reported: Arc::default(),
            lanes: Lanes::new(),
            stages: HashMap::new(),
            resolved: HashMap::new(),
            running: FuturesUnordered::new(),
        }
    }

    pub fn services(&self) -> &Services {
        &self.services
    }

    pub fn start(&mut self, id: RequestId, job: Job) {
        let lane = match (&job, self.resolved.get(&id)) {
            (Job::Resolve { call, .. }, _) => Lane::Resolving(call.server.clone()),
            (Job::Send, Some(prepared)) => Lane::Calling(prepared.server().into()),
            _ => Lane::Other,
        };
        self.stages.insert(id, Stage::Waiting(job));
        if let Some(id) = self.lanes.enter(lane.clone(), id) {
            self.launch(id, lane);
        }
    }

    pub fn abort(&mut self, id: RequestId) {
        self.resolved.remove(&id);
        if let Some(Stage::Running(handle)) = self.stages.remove(&id) {
            handle.abort();
        }
    }

    fn launch(&mut self, id: RequestId, lane: Lane) {
        let work = match self.stages.remove(&id) {
            Some(Stage::Waiting(job)) => self.work(id, job),
            other => {
                self.stages.extend(other.map(|stage| (id, stage)));
                None
            }
        };
        // One that was aborted while it waited only hands its place on.
        let Some(work) = work else { return self.running.push(std::future::ready((id, lane, None)).boxed()) };
        // Tokio resumes futures that ran out of budget in reverse, which would reorder the calls.
        let (work, handle) = abortable(tokio::task::unconstrained(work));
        self.stages.insert(id, Stage::Running(handle));
        self.running.push(work.map(move |ended| (id, lane, ended.ok())).boxed());
    }

    fn work(&mut self, id: RequestId, job: Job) -> Option<BoxFuture<'static, Ended>> {
        let search = self.services.search.clone();
        Some(match job {
            Job::Resolve { call, is_tool } => async move {
                let prepared = search.servers().prepare(&call, is_tool).await;
                Ended::Resolved(call, prepared)
            }
            .boxed(),
            Job::Send => {
                let prepared = self.resolved.remove(&id)?;
                let asker = self.services.asker.clone();
                async move { answered(prepared.send(&asker).await) }.boxed()
            }
            Job::LookUp(request) => {
                if matches!(request, LookupRequest::Search { .. }) {
                    // It may find one that another session has just saved.
                    self.services.preparer.forget_saved_tools();
                }
                let reported = self.reported.clone();
                async move { answered(search.look_up(&request, &reported).await) }.boxed()
            }
            Job::Store(request) => {
                let store = self.services.store.clone();
                let preparer = self.services.preparer.clone();
                let stored = tokio::task::spawn_blocking(move || {
                    let changes_tools = matches!(request, StoreRequest::SaveTool { .. });
                    let answer = store.answer(request);
                    if changes_tools {
                        preparer.forget_saved_tools();
                    }
                    answer
                });
                stored.map(|joined| answered(joined.map_err(Into::into).flatten().map(CellValue::Value))).boxed()
            }
            Job::Package(request) => {
                let packages = self.services.packages.clone();
                let gate = self.services.gate.clone();
                async move { answered(packages.answer(request, &gate).await.map(CellValue::Value)) }.boxed()
            }
            Job::Grant(request) => {
                let gate = self.services.gate.clone();
                async move { answered(gate.answer(request).await.map(CellValue::Value)) }.boxed()
            }
            Job::Notebook { request, author } => {
                let answer = self.services.writer.ask(move |subscribers| subscribers.answer(request, author));
                answer.map(|value| answered(value.flatten().map(CellValue::Value))).boxed()
            }
            Job::ReadOutput { number, start, limit } => {
                let read =
                    self.services.writer.ask(move |subscribers| subscribers.outputs().read(number, start, limit));
                read.map(|text| answered(text.flatten().map(|text| CellValue::Value(text.into())))).boxed()
            }
        })
    }

    /// Safe to cancel.
    pub async fn next(&mut self) -> Input {
        loop {
            let Some((id, lane, ended)) = self.running.next().await else { return std::future::pending().await };
            if ended.is_some() {
                self.stages.remove(&id);
            }
            if let Some(next) = self.lanes.leave(&lane) {
                self.launch(next, lane);
            } else if self.lanes.is_empty() {
                // A burst of calls leaves large tables behind.
                self.stages.shrink_to(64);
                self.resolved.shrink_to(64);
            }
            match ended {
                Some(Ended::Answered(answer)) => return Input::Answered(id, answer),
                Some(Ended::Resolved(call, prepared)) => return self.hold_resolved(id, &call, prepared),
                None => {}
            }
        }
    }

    fn hold_resolved(&mut self, id: RequestId, call: &ToolCall, prepared: Result<PreparedCall>) -> Input {
        match prepared {
            Ok(prepared) => {
                let target = Target {
                    spellings: prepared.spellings(),
                    needs_approval: prepared.needs_approval(),
                    risk: prepared.risk(),
                    ..record::resolved_as(call, prepared.server(), &prepared.tool, &prepared.arguments)
                };
                self.resolved.insert(id, prepared);
                Input::Resolved { id, target, error: None }
            }
            Err(error) => Input::Resolved { id, target: record::unresolved(call), error: Some(format!("{error:#}")) },
        }
    }
}

fn answered(result: Result<CellValue>) -> Ended {
    let answer = result.and_then(|value| match value {
        CellValue::Value(Value::String(text)) if text.len() > Answer::LONG_TEXT => Ok(Answer::Text(text.into())),
        value => Ok(Answer::Value(serde_json::to_string(&value)?.into())),
    });
    Ended::Answered(answer.unwrap_or_else(|error| Answer::Error(format!("{error:#}"))))
}
