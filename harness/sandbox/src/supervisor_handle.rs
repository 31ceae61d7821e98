//! The harness's end of one supervisor: it sends the orders, and keeps what the news has said.
//! `Run`, `Daemon` and `Janitor` are each built on one.

use std::collections::{HashMap, VecDeque};
use std::io;
use std::net::Shutdown;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use nix::errno::Errno;
use nix::sys::signal::{Signal, kill, killpg};
use nix::sys::socket::{MsgFlags, recv};
use nix::sys::wait::waitpid;
use nix::unistd::Pid;

use crate::conflict::Conflict;
use crate::message::{
    self, CallId, Change, Exit, Failure, Inbox, Listener, Moment, News, Order, Received, Wait,
};
use crate::routing::{Answer, Question};
use crate::{fork_server, tree};

/// What a supervisor has said so far.
#[derive(Default)]
pub(crate) struct State {
    inbox: Inbox,
    /// Set from the supervisor's first word until it is reaped: for that long the number cannot be
    /// another process's.
    supervisor: Option<i32>,
    first: Option<Result<i32, Failure>>,
    pub exit: Option<Exit>,
    pub group_gone: bool,
    pub gone: bool,
    pub closed: bool,
    /// Neither can outgrow the command's threads, which wait in these calls.
    pub new_calls: VecDeque<(CallId, i32, Change)>,
    pub calls: HashMap<CallId, CallState>,
    /// Why the tracer could not tell what a call does.
    pub unreadable: Option<String>,
    /// Those that the network has not taken yet.
    pub questions: Vec<(CallId, Question)>,
    unanswered: usize,
    pub listeners: Vec<Listener>,
    pub conflict: Option<Conflict>,
    pub sets_timers: bool,
    pub rehearsed: Option<Option<Moment>>,
}

#[derive(Default, Clone, Copy)]
pub(crate) struct CallState {
    pub returned: bool,
    pub caller_gone: bool,
}

impl State {
    pub fn has_started(&self) -> bool {
        self.first.is_some()
    }

    /// The supervisor, for as long as it has anything to supervise.
    pub fn busy_supervisor(&self) -> Option<i32> {
        self.supervisor.filter(|_| !self.gone)
    }

    pub fn start_result(&self) -> io::Result<()> {
        self.first.clone().transpose().map(drop).map_err(Into::into)
    }

    pub fn first(&self) -> Option<i32> {
        self.first.as_ref()?.as_ref().ok().copied()
    }

    pub fn signal_group(&self, signal: Signal) {
        if let Some(first) = self.first().filter(|_| !self.group_gone) {
            let _ = killpg(Pid::from_raw(first), signal);
        }
    }

    pub fn call(&self, id: CallId) -> CallState {
        let call = self.calls.get(&id).copied().unwrap_or_default();
        CallState {
            caller_gone: call.caller_gone || self.gone,
            ..call
        }
    }

    fn learn(&mut self, news: News) {
        match news {
            News::Born { supervisor } => self.supervisor = Some(supervisor),
            News::Started { first } => self.first = Some(Ok(first)),
            News::Failed(failure) => self.first = Some(Err(failure)),
            News::Exited(exit) => self.exit = Some(exit),
            News::GroupGone => self.group_gone = true,
            News::Gone => self.gone = true,
            News::Called { id, pid, change } => {
                self.calls.insert(id, CallState::default());
                self.new_calls.push_back((id, pid, change));
            }
            News::Asks(id, question) => {
                if let Question::Listens(listener) = question
                    && !self.listeners.contains(&listener)
                {
                    self.listeners.push(listener);
                }
                self.unanswered += 1;
                self.questions.push((id, question));
            }
            News::Rehearsed(moment, call) => {
                tracing::debug!(?moment, call, "a start-up has ended");
                self.rehearsed = Some(moment);
            }
            News::SetsTimers => self.sets_timers = true,
            News::Conflict(conflict) => drop(self.conflict.get_or_insert(conflict)),
            News::Unreadable(why) => drop(self.unreadable.get_or_insert(why)),
            News::Returned(id) => {
                self.calls.entry(id).and_modify(|call| call.returned = true);
            }
            News::CallerGone(id) => {
                let call = self.calls.entry(id);
                call.and_modify(|call| call.caller_gone = true);
            }
        }
    }

    /// If somebody killed the supervisor, its group is all that can still be found.
    fn close(&mut self) {
        self.signal_group(Signal::SIGKILL);
        self.first.get_or_insert_with(|| {
            Err(Failure::Other(
                "the process that keeps the command was killed".into(),
            ))
        });
        self.exit.get_or_insert(Exit::Signal(libc::SIGKILL));
        self.group_gone = true;
        self.gone = true;
        self.closed = true;
    }
}

/// The supervisor of a template, and the template's id.
pub(crate) type Keeper<'a> = (&'a SupervisorHandle, i32);

pub(crate) struct SupervisorHandle {
    pub socket: UnixStream,
    is_captured: bool,
    /// For a copy, the process that it is one of. That is the supervisor's child too, and both
    /// outlive the command.
    pub template: Option<i32>,
    state: Mutex<State>,
}

impl SupervisorHandle {
    /// Starts a supervisor. The caller must see that [`SupervisorHandle::release`] is called.
    pub fn new(
        order: &Order,
        stdout: BorrowedFd,
        stderr: BorrowedFd,
    ) -> io::Result<Arc<SupervisorHandle>> {
        SupervisorHandle::under(None, order, stdout, stderr)
    }

    /// The same, but a template's supervisor is used if one is given.
    pub fn under(
        keeper: Option<Keeper>,
        order: &Order,
        stdout: BorrowedFd,
        stderr: BorrowedFd,
    ) -> io::Result<Arc<SupervisorHandle>> {
        let (socket, theirs) = UnixStream::pair()?;
        let request = [theirs.as_fd(), stdout, stderr];
        match keeper {
            Some((keeper, _)) => fork_server::ask(&keeper.socket, request)?,
            None => fork_server::order_supervisor(request)?,
        }
        drop(theirs);
        let handle = SupervisorHandle {
            socket,
            is_captured: matches!(order, Order::Start(start) if start.is_captured),
            template: keeper.map(|(_, template)| template),
            state: Mutex::default(),
        };
        handle.order(order);
        Ok(Arc::new(handle))
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn order(&self, order: &Order) {
        message::send(&self.socket, order);
    }

    pub fn answer(&self, id: CallId, answer: Answer) {
        self.order(&Order::Answer(id, answer));
        self.state().unanswered -= 1;
    }

    /// Whether a thread may be waiting for an answer, which will come at once. It only looks
    /// asleep.
    pub fn is_owed_an_answer(&self) -> bool {
        let state = self.state();
        let peek = MsgFlags::MSG_PEEK | MsgFlags::MSG_DONTWAIT;
        let has_news = || recv(self.socket.as_raw_fd(), &mut [0], peek) == Ok(1);
        self.is_captured && !state.gone && (state.unanswered > 0 || has_news())
    }

    /// Reads what has already arrived.
    pub fn catch_up(&self) {
        while self.read(&mut self.state(), Wait::No) {}
    }

    /// Blocks the thread until the state is as wanted, or the supervisor has ended.
    pub fn block_until(&self, wanted: impl Fn(&State) -> bool) {
        let mut state = self.state();
        while !wanted(&state) && self.read(&mut state, Wait::Yes) {}
    }

    fn read(&self, state: &mut State, wait: Wait) -> bool {
        match state.inbox.receive(&self.socket, wait) {
            Received::Message(news) => state.learn(news),
            Received::Nothing => return false,
            Received::Closed => state.close(),
        }
        !state.closed
    }

    pub fn descendants(&self) -> Vec<i32> {
        let supervisor = self.state().busy_supervisor();
        let mut all = supervisor.map(tree::descendants).unwrap_or_default();
        all.retain(|pid| Some(*pid) != self.template);
        all
    }

    /// Signals what can be seen now, so that it runs no further. The supervisor gets what a fork
    /// slips past that.
    pub fn kill_all(&self) {
        self.state().signal_group(Signal::SIGKILL);
        for pid in self.descendants() {
            let _ = kill(Pid::from_raw(pid), Signal::SIGKILL);
        }
        self.order(&Order::KillAll);
    }

    /// Hangs up, and waits for the supervisor to clean up and end.
    pub fn release(&self) {
        let _ = self.socket.shutdown(Shutdown::Write);
        self.block_until(|state| state.closed);
        let supervisor = self.state().supervisor.take();
        if let (Some(supervisor), None) = (supervisor, self.template) {
            while waitpid(Pid::from_raw(supervisor), None) == Err(Errno::EINTR) {}
        }
    }
}
