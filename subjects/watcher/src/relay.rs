//! Copies one of the handler's pipes.
//!
//! A handler gets pipes and never files: opening `/dev/stdout` by name would cut a file short and
//! write it from the start.

use std::io::{self, PipeReader, Read, Write};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::{Errno, ioctl_fionread};

/// Copies until the pipe ends, or until `stop` does and what was in the pipe by then is copied. So
/// a process that has left the handler's group cannot hold the watcher up.
pub(crate) fn relay(pipe: &PipeReader, stop: &PipeReader, mut sink: impl Write) -> io::Result<()> {
    let mut written = Ok(());
    let mut bytes = Vec::new();
    loop {
        let mut sources = [
            PollFd::new(pipe, PollFlags::IN),
            PollFd::new(stop, PollFlags::IN),
        ];
        match poll(&mut sources, None) {
            Err(Errno::INTR) => continue,
            polled => polled?,
        };
        bytes.clear();
        pipe.take(ioctl_fionread(pipe)?).read_to_end(&mut bytes)?;
        // After a failed write the rest is read and dropped, so that the handler is not cut short.
        written = written.and_then(|()| sink.write_all(&bytes));
        if bytes.is_empty() || !sources[1].revents().is_empty() {
            return written;
        }
    }
}
