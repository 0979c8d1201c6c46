//! A file of jobs, one JSON object a line, checked whole before any is stored.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{BufRead, BufReader, BufWriter, Read, Seek, Write};
use std::path::Path;

use anyhow::Context;
use thallo_queue::job::{MAX_HEADERS, NewJob, Queue, Task};
use thallo_queue::store::{BATCH, BATCH_BYTES};

use super::output;
use crate::config::Mistake;

/// The most distinct tasks that are looked up among the live nodes.
const MOST_WANTED: usize = 1000;

pub(super) struct JobFile {
    pub count: u64,
    pub wanted: BTreeSet<(Queue, Task)>,
    /// A private copy: stdin cannot be read twice, and a file may change between two readings.
    copy: Lines<File>,
}

impl JobFile {
    /// `-` is stdin.
    pub fn check(path: &Path, max_payload: usize) -> anyhow::Result<Self> {
        let (name, source): (String, Box<dyn Read>) = if path == Path::new("-") {
            ("stdin".into(), Box::new(std::io::stdin()))
        } else {
            let file = File::open(path).map_err(|error| Mistake(format!("{}: {error}", path.display())))?;
            (path.display().to_string(), Box::new(file))
        };
        let mut lines = Lines::new(source, max_payload);
        let mut copy = BufWriter::new(tempfile::tempfile().context("cannot make a temporary file")?);
        let (bar, mut wanted) = (output::progress("checking", None), BTreeSet::new());
        let refuse = |number, why| Mistake(format!("{name}, line {number}: {why}\nNothing was stored."));
        while lines.advance().map_err(|why| refuse(lines.number, why))? {
            copy.write_all(lines.text.as_bytes()).context("cannot write a temporary copy of the jobs")?;
            let Some(job) = lines.job().map_err(|why| refuse(lines.number, why))? else { continue };
            if wanted.len() < MOST_WANTED {
                wanted.insert((job.spec().queue.clone(), job.spec().task.clone()));
            }
            bar.inc(1);
        }
        let mut copy = copy.into_inner()?;
        copy.rewind()?;
        Ok(Self { count: bar.position(), wanted, copy: Lines::new(copy, max_payload) })
    }

    /// The next jobs, and the number of the line where they start.
    pub fn next_batch(&mut self) -> anyhow::Result<Option<(u64, Vec<NewJob>)>> {
        let (first, mut jobs, mut bytes) = (self.copy.number + 1, Vec::new(), 0);
        while jobs.len() < BATCH && bytes < BATCH_BYTES && self.copy.advance().map_err(anyhow::Error::msg)? {
            bytes += self.copy.text.len();
            jobs.extend(self.copy.job().map_err(anyhow::Error::msg)?);
        }
        Ok((!jobs.is_empty()).then_some((first, jobs)))
    }
}

struct Lines<R> {
    reader: BufReader<R>,
    max_payload: usize,
    number: u64,
    text: String,
}

impl<R: Read> Lines<R> {
    fn new(source: R, max_payload: usize) -> Self {
        Self { reader: BufReader::new(source), max_payload, number: 0, text: String::new() }
    }

    /// Reads the next line, if there is one.
    fn advance(&mut self) -> Result<bool, String> {
        // In a JSON string, one byte can take six.
        let longest = 6 * (self.max_payload + 2 * MAX_HEADERS);
        self.text.clear();
        let read = self.reader.by_ref().take(longest as u64).read_line(&mut self.text);
        self.number += u64::from(!matches!(read, Ok(0)));
        match read.map_err(|error| error.to_string())? {
            read if read == longest => {
                Err(format!("it is past the limit of {} bytes for a payload (`limits.payload`)", self.max_payload))
            }
            read => Ok(read > 0),
        }
    }

    /// The job on this line, unless it is blank.
    fn job(&self) -> Result<Option<NewJob>, String> {
        let json = self.text.trim_start_matches('\u{feff}').trim_end();
        (!json.is_empty())
            .then(|| NewJob::from_json(json, self.max_payload))
            .transpose()
            .map_err(|invalid| invalid.to_string())
    }
}
