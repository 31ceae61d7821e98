//! A connection that `h2` reads and writes, while the link keeps its own hold on it: to close it as
//! a network does, in the middle of a stream, and to see what the peer said first.

use std::cell::RefCell;
use std::io;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use crate::Stream;

/// The length of a frame's header.
const GREETING: usize = 9;

#[derive(Clone)]
pub(super) struct Socket(Rc<RefCell<State>>);

struct State {
    stream: Box<dyn Stream>,
    greeting: Vec<u8>,
    is_full: bool,
    has_ended: bool,
    hides_end: bool,
}

impl Socket {
    pub fn new(stream: Box<dyn Stream>) -> Socket {
        Socket(Rc::new(RefCell::new(State {
            stream,
            greeting: Vec::new(),
            is_full: false,
            has_ended: false,
            hides_end: false,
        })))
    }

    /// `None` while `h2` has it too.
    pub fn into_stream(self) -> Option<Box<dyn Stream>> {
        Rc::into_inner(self.0).map(|state| state.into_inner().stream)
    }

    /// The first few bytes that the peer sent.
    pub fn greeting(&self) -> Vec<u8> {
        self.0.borrow().greeting.clone()
    }

    /// Whether something is waiting to be written.
    pub fn is_full(&self) -> bool {
        self.0.borrow().is_full
    }

    /// At the end of a connection `h2` forgets the requests that it has not yet handed out. So it
    /// learns of the end only after [`Socket::show_end`], which the reader must call on `Pending`.
    pub fn hide_end(&self) {
        self.0.borrow_mut().hides_end = true;
    }

    /// Returns whether there was an end to show.
    pub fn show_end(&self) -> bool {
        let mut state = self.0.borrow_mut();
        state.has_ended && std::mem::take(&mut state.hides_end)
    }
}

impl AsyncRead for Socket {
    fn poll_read(
        self: Pin<&mut Self>,
        context: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        let state = &mut *self.0.borrow_mut();
        if !state.has_ended {
            let start = buffer.filled().len();
            let result = ready!(Pin::new(&mut state.stream).poll_read(context, buffer));
            let read = &buffer.filled()[start..];
            let lacking = GREETING - state.greeting.len();
            state.greeting.extend(read.iter().take(lacking));
            state.has_ended = result.is_err() || read.is_empty();
        }
        match state.has_ended && state.hides_end {
            true => Poll::Pending,
            false => Poll::Ready(Ok(())),
        }
    }
}

/// No write fails. What a peer sent before it went is still to be read, and the end comes after it.
impl AsyncWrite for Socket {
    fn poll_write(
        self: Pin<&mut Self>,
        context: &mut Context,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let state = &mut *self.0.borrow_mut();
        let written = Pin::new(&mut state.stream).poll_write(context, bytes);
        state.is_full = written.is_pending();
        written.map(|count| Ok(count.unwrap_or(bytes.len())))
    }

    fn poll_flush(self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        let flushed = Pin::new(&mut self.0.borrow_mut().stream).poll_flush(context);
        flushed.map(|_| Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        let closed = Pin::new(&mut self.0.borrow_mut().stream).poll_shutdown(context);
        closed.map(|_| Ok(()))
    }
}
