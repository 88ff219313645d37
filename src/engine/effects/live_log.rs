//! A running job's output, in files that other processes can follow. The CAS gets it only when the job has ended.

use std::{
    cell::RefCell,
    fs::File,
    io::{self, Write},
    path::PathBuf,
    pin::pin,
    time::Duration,
};

/// Most commands end sooner, with less output, and never cost a file.
const DELAY: Duration = Duration::from_millis(100);
const MOST_HELD: usize = 1 << 20;

enum State {
    Holding([PathBuf; 2], [Vec<u8>; 2]),
    Writing([File; 2]),
    /// There is no place for it, or writing failed. Neither is the job's concern.
    Off,
}

pub struct LiveLog(RefCell<State>);

impl LiveLog {
    /// `at_once` is for one of several jobs that add to the same files, which must leave no gap.
    pub fn new(paths: Option<[PathBuf; 2]>, at_once: bool) -> Self {
        let log = Self(RefCell::new(paths.map_or(State::Off, |paths| State::Holding(paths, Default::default()))));
        if at_once {
            log.open();
        }
        log
    }

    pub fn feed(&self, stream: usize, piece: &[u8]) {
        let mut state = self.0.borrow_mut();
        match &mut *state {
            State::Holding(_, held) => {
                held[stream].extend_from_slice(piece);
                if held[stream].len() > MOST_HELD {
                    drop(state);
                    self.open();
                }
            }
            State::Writing(files) => {
                if files[stream].write_all(piece).is_err() {
                    *state = State::Off;
                }
            }
            State::Off => {}
        }
    }

    pub async fn during<T>(&self, job: impl Future<Output = T>) -> T {
        let mut job = pin!(job);
        if let Ok(ending) = tokio::time::timeout(DELAY, &mut job).await {
            return ending;
        }
        self.open();
        job.await
    }

    fn open(&self) {
        let mut state = self.0.borrow_mut();
        let State::Holding(paths, held) = &*state else { return };
        let open = |stream: usize| -> io::Result<File> {
            paths[stream].parent().map(std::fs::create_dir_all).transpose()?;
            let mut file = File::options().append(true).create(true).open(&paths[stream])?;
            file.write_all(&held[stream]).map(|()| file)
        };
        *state = open(0).and_then(|stdout| Ok(State::Writing([stdout, open(1)?]))).unwrap_or(State::Off);
    }
}
