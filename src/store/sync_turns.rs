//! Group commit: one committer at a time syncs for all whose records are written, and the others only wait.

use parking_lot::{Condvar, Mutex};

use crate::error::Result;

/// A commit's place in the journal.
#[derive(Debug, Clone, Copy, Default)]
pub struct Ticket {
    pub sequence: u64,
    /// The address below which the heap had been abandoned by then. A sync covers only tickets that share it.
    pub abandoned: u64,
}

#[derive(Default)]
pub struct SyncTurns {
    state: Mutex<State>,
    turn_ended: Condvar,
}

#[derive(Default)]
struct State {
    is_syncing: bool,
    durable: Ticket,
}

/// Ends the turn, after a panic too.
struct Turn<'a>(&'a SyncTurns);

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        self.0.state.lock().is_syncing = false;
        self.0.turn_ended.notify_all();
    }
}

impl SyncTurns {
    /// Returns once the commit is durable. If nobody else makes it so, `sync` must, and gives the last sequence it covered.
    pub fn wait_for(&self, ticket: Ticket, sync: impl FnOnce() -> Result<u64>) -> Result<()> {
        let is_durable =
            |state: &State| state.durable.abandoned == ticket.abandoned && state.durable.sequence >= ticket.sequence;
        let mut state = self.state.lock();
        self.turn_ended.wait_while(&mut state, |state| state.is_syncing && !is_durable(state));
        if is_durable(&state) {
            return Ok(());
        }
        state.is_syncing = true;
        drop(state);
        let _turn = Turn(self);
        let sequence = sync()?;
        self.state.lock().durable = Ticket { sequence, ..ticket };
        Ok(())
    }
}
