//! Waiting for a condition on one thread. Waiters wake in an order that repeats.

use tokio::sync::Notify;

#[derive(Default)]
pub struct Changes(Notify);

impl Changes {
    pub fn announce(&self) {
        self.0.notify_waiters();
    }

    /// Ends once `condition` holds. It is asked again after each announcement.
    pub async fn until(&self, condition: impl Fn() -> bool) {
        while !condition() {
            self.0.notified().await;
        }
    }
}
