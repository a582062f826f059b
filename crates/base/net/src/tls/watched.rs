//! Values that follow the files they were read from.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::Error;

/// A path, with the flag that named it for use in messages.
#[derive(Clone)]
pub struct File {
    pub flag: String,
    pub path: PathBuf,
}

impl File {
    pub fn error(&self, predicate: impl fmt::Display) -> Error {
        Error(format!("{self} {predicate}"))
    }

    fn read(&self) -> Result<Vec<u8>, Error> {
        std::fs::read(&self.path).map_err(|error| {
            self.error(format!("cannot be read: {error}; check the path and its permissions"))
        })
    }
}

impl fmt::Display for File {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} {}", self.flag, self.path.display())
    }
}

#[derive(Clone, Copy)]
pub struct Contents<'a> {
    pub file: &'a File,
    pub bytes: &'a [u8],
}

type Reading = Result<Vec<Vec<u8>>, Error>;
type Parser<T> = Box<dyn Fn(&[File], &[Vec<u8>]) -> Result<T, Error> + Send + Sync>;

/// The last good value parsed from some files.
pub struct Watched<T> {
    files: Vec<File>,
    parse: Parser<T>,
    state: Mutex<State<T>>,
}

struct State<T> {
    /// What the files last held, valid or not, so that each change is parsed and reported once.
    latest: Reading,
    read_at: Instant,
    value: Arc<T>,
    loads: u64,
}

impl<T> fmt::Debug for Watched<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_list().entries(self.files.iter().map(|file| &file.path)).finish()
    }
}

impl<T: 'static> Watched<T> {
    pub fn load<const N: usize>(
        files: [File; N],
        parse: fn([Contents<'_>; N]) -> Result<T, Error>,
    ) -> Result<Self, Error> {
        let parse: Parser<T> = Box::new(move |files, bytes| {
            parse(std::array::from_fn(|index| Contents { file: &files[index], bytes: &bytes[index] }))
        });
        let bytes = read(&files)?;
        let value = Arc::new(parse(&files, &bytes)?);
        Ok(Self {
            files: files.into(),
            parse,
            state: Mutex::new(State { latest: Ok(bytes), read_at: Instant::now(), value, loads: 1 }),
        })
    }

    /// A value that came from no file, and so never changes.
    pub fn fixed(value: T) -> Self {
        let state = Mutex::new(State {
            latest: Ok(Vec::new()),
            read_at: Instant::now(),
            value: Arc::new(value),
            loads: 1,
        });
        Self { files: Vec::new(), parse: Box::new(|_, _| Err(Error("it has no files".into()))), state }
    }

    /// How many values it has had.
    pub fn loads(&self) -> u64 {
        self.state.lock().loads
    }

    /// Reads the files, and parses them again if they have changed. It compares contents, as timestamps are too coarse
    /// to tell quick rewrites apart. Reading a few cached kilobytes is cheap beside a handshake.
    pub fn current(&self) -> Arc<T> {
        self.no_older_than(Duration::ZERO)
    }

    /// Like [`Watched::current`], but reads the files at most once in `age`, for a check that many connections make.
    pub fn no_older_than(&self, age: Duration) -> Arc<T> {
        // Reading under the lock keeps an older reading from replacing a newer one.
        let mut state = self.state.lock();
        if state.read_at.elapsed() < age {
            return state.value.clone();
        }
        state.read_at = Instant::now();
        let reading = read(&self.files);
        if reading != state.latest {
            match reading.as_ref().map_err(Error::clone).and_then(|bytes| (self.parse)(&self.files, bytes)) {
                Ok(value) => {
                    tracing::info!("reloaded {}", self.files[0]);
                    (state.value, state.loads) = (Arc::new(value), state.loads + 1);
                }
                Err(error) => {
                    tracing::warn!(%error, "cannot reload TLS files; keeping their last good contents")
                }
            }
            state.latest = reading;
        }
        state.value.clone()
    }
}

fn read(files: &[File]) -> Reading {
    files.iter().map(File::read).collect()
}
