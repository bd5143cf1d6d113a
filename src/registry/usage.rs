//! Whether a session or a container is in use, and when it has been idle for long enough.

use std::time::Duration;

use tokio::sync::watch;

use crate::protocol::Status;

#[derive(Clone)]
pub struct Usage(watch::Sender<State>);

struct State {
    holds: usize,
    idle_timeout: Duration,
}

/// It is not idle while this exists.
pub struct Hold(Usage);

impl Usage {
    pub fn new(idle_timeout: Duration) -> Self {
        Self(watch::Sender::new(State { holds: 0, idle_timeout }))
    }

    pub fn hold(&self) -> Hold {
        self.0.send_modify(|state| state.holds += 1);
        Hold(self.clone())
    }

    /// Starts the idle time afresh.
    pub fn touch(&self) {
        self.0.send_modify(|_| {});
    }

    pub fn set_idle_timeout(&self, idle_timeout: Duration) {
        self.0.send_modify(|state| state.idle_timeout = idle_timeout);
    }

    pub async fn until_idle(&self) {
        let mut state = self.0.subscribe();
        loop {
            let State { holds, idle_timeout } = *state.borrow();
            tokio::select! {
                biased;
                _ = state.changed() => {}
                () = tokio::time::sleep(idle_timeout), if holds == 0 => return,
            }
        }
    }

    /// A session is also in use while it is busy. This returns too if it ends by itself.
    pub async fn until_session_is_idle(&self, mut status: watch::Receiver<Status>) {
        loop {
            let is_busy = status.borrow().busy;
            tokio::select! {
                biased;
                changed = status.changed() => if changed.is_err() { return },
                () = self.until_idle(), if !is_busy => return,
            }
        }
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        self.0.0.send_modify(|state| state.holds -= 1);
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::{Instant, sleep};

    use super::*;

    const MINUTE: Duration = Duration::from_secs(60);

    /// The minutes until a session with a timeout of ten is idle, while `meanwhile` happens.
    async fn minutes_until_idle(meanwhile: impl AsyncFnOnce(&Usage, &watch::Sender<Status>)) -> u64 {
        let usage = Usage::new(10 * MINUTE);
        let status = watch::Sender::default();
        let start = Instant::now();
        let idle = async {
            usage.until_session_is_idle(status.subscribe()).await;
            start.elapsed().as_secs() / 60
        };
        tokio::join!(meanwhile(&usage, &status), idle).1
    }

    #[tokio::test(start_paused = true)]
    async fn the_idle_time_starts_when_the_last_use_ends() {
        assert_eq!(minutes_until_idle(async |_, _| {}).await, 10);
        let held = minutes_until_idle(async |usage, _| {
            let _hold = usage.hold();
            sleep(30 * MINUTE).await;
        });
        assert_eq!(held.await, 40);
        let busy = minutes_until_idle(async |_, status| {
            status.send_modify(|status| status.busy = true);
            sleep(50 * MINUTE).await;
            status.send_modify(|status| status.busy = false);
        });
        assert_eq!(busy.await, 60);
        let touched = minutes_until_idle(async |usage, _| {
            sleep(9 * MINUTE).await;
            usage.touch();
        });
        assert_eq!(touched.await, 19);
    }

    #[tokio::test(start_paused = true)]
    async fn a_new_timeout_replaces_the_old() {
        let changed = minutes_until_idle(async |usage, _| {
            sleep(MINUTE).await;
            usage.set_idle_timeout(2 * MINUTE);
        });
        assert_eq!(changed.await, 3);
    }
}
