//! A file of jobs, checked whole before any is stored. It has one JSON object a line, or one JSON array.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::fmt;
use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Seek, Write};
use std::path::Path;

use anyhow::Context;
use indicatif::ProgressBar;
use serde::de::{self, Deserializer, SeqAccess};
use serde_json::value::RawValue;
use thallo_core::job::{MAX_HEADERS, NewJob, Queue, Task};
use thallo_core::store::split_into_requests;

use super::output;
use crate::config::UsageError;

/// The most pairs of a queue and a task that are kept in `targets`.
const MAX_TARGETS: usize = 1000;
const BYTE_ORDER_MARK: &str = "\u{feff}";

pub(super) struct JobFile {
    pub count: u64,
    /// The queues and tasks of the jobs, to check afterwards that some node serves them.
    pub targets: BTreeSet<(Queue, Task)>,
    /// A temporary copy of the checked jobs, since stdin cannot be read twice and a file may change meanwhile. Each
    /// record is the job's line or position, a space and its JSON. It ends with a NUL, which JSON cannot hold.
    copy: BufReader<File>,
    /// What a position counts in messages: `line` or `job`.
    unit: &'static str,
    max_payload: usize,
}

impl JobFile {
    /// Reads and checks every job in the file. The path `-` stands for stdin.
    pub fn check(path: &Path, max_payload: usize) -> anyhow::Result<Self> {
        let (name, source): (String, Box<dyn Read>) = if path == Path::new("-") {
            ("stdin".into(), Box::new(io::stdin()))
        } else {
            let file = File::open(path).map_err(|error| UsageError(format!("{}: {error}", path.display())))?;
            (path.display().to_string(), Box::new(file))
        };
        let mut source = BufReader::new(source);
        let (line, is_array) = skip_to_json(&mut source).map_err(|error| UsageError(format!("{name}: {error}")))?;
        let mut checker = Checker {
            number: if is_array { 1 } else { line },
            copy: BufWriter::new(tempfile::tempfile().context("cannot make a temporary file")?),
            bar: output::progress("checking", None),
            targets: BTreeSet::new(),
            max_payload,
        };
        let (unit, checked) =
            if is_array { ("job", checker.read_array(source)) } else { ("line", checker.read_lines(source)) };
        checked.map_err(|why| UsageError(format!("{name}, {unit} {}: {why}\nNothing was stored.", checker.number)))?;
        let mut copy = checker.copy.into_inner().context("cannot write a temporary copy of the jobs")?;
        copy.rewind()?;
        let (count, targets) = (checker.bar.position(), checker.targets);
        Ok(Self { count, targets, copy: BufReader::new(copy), unit, max_payload })
    }

    /// The next jobs, and where they start, such as `line 7`.
    pub fn next_batch(&mut self) -> anyhow::Result<Option<(String, Vec<NewJob>)>> {
        let weight = |record: &io::Result<Vec<u8>>| record.as_ref().map_or(0, Vec::len);
        let (mut position, mut jobs) = (None, Vec::new());
        for record in split_into_requests(self.copy.by_ref().split(0), weight).next().unwrap_or_default() {
            let record = String::from_utf8(record?)?;
            let (number, json) = record.split_once(' ').context("the temporary copy of the jobs is damaged")?;
            position.get_or_insert_with(|| format!("{} {number}", self.unit));
            jobs.push(NewJob::from_json(json, self.max_payload)?);
        }
        Ok(position.map(|position| (position, jobs)))
    }
}

/// Skips a byte order mark and blank lines. Gives the number of the next line, and whether that starts an array.
fn skip_to_json(source: &mut impl BufRead) -> io::Result<(u64, bool)> {
    if source.fill_buf()?.starts_with(BYTE_ORDER_MARK.as_bytes()) {
        source.consume(BYTE_ORDER_MARK.len());
    }
    let mut line = 1;
    loop {
        match source.fill_buf()?.first().copied() {
            Some(byte) if byte.is_ascii_whitespace() => line += u64::from(byte == b'\n'),
            first => return Ok((line, first == Some(b'['))),
        }
        source.consume(1);
    }
}

/// Checks jobs, and copies them.
struct Checker {
    /// The line that is being read, or the position in the array. Both count from 1.
    number: u64,
    copy: BufWriter<File>,
    bar: ProgressBar,
    targets: BTreeSet<(Queue, Task)>,
    max_payload: usize,
}

impl Checker {
    fn read_lines(&mut self, mut source: impl BufRead) -> Result<(), String> {
        let mut line = String::new();
        loop {
            line.clear();
            let read = source.by_ref().take(self.max_job_bytes() as u64).read_line(&mut line);
            match read.map_err(|error| error.to_string())? {
                0 => return Ok(()),
                read if read == self.max_job_bytes() => return Err(self.too_long()),
                _ => {}
            }
            // Files that were joined may have a byte order mark on any line.
            match line.trim_start_matches(BYTE_ORDER_MARK).trim_end() {
                "" => self.number += 1,
                json => self.add(json)?,
            }
        }
    }

    fn read_array(&mut self, source: impl Read) -> Result<(), String> {
        let allowance = Cell::new(self.max_job_bytes());
        let mut json = serde_json::Deserializer::from_reader(LimitedReader { source, allowance: &allowance });
        let mut refusal = None;
        let read = json.deserialize_seq(ArrayVisitor { checker: self, allowance: &allowance, refusal: &mut refusal });
        match (refusal, read.and_then(|()| json.end())) {
            (Some(why), _) => Err(why),
            _ if allowance.get() == 0 => Err(self.too_long()),
            (None, read) => read.map_err(|error| error.to_string()),
        }
    }

    fn add(&mut self, json: &str) -> Result<(), String> {
        let job = NewJob::from_json(json, self.max_payload).map_err(|invalid| invalid.to_string())?;
        if self.targets.len() < MAX_TARGETS {
            self.targets.insert((job.spec().queue.clone(), job.spec().task.clone()));
        }
        write!(self.copy, "{} {json}\0", self.number)
            .map_err(|error| format!("cannot write a temporary copy: {error}"))?;
        self.bar.inc(1);
        self.number += 1;
        Ok(())
    }

    /// The most JSON that a valid job can take. One byte of a string may be escaped as six, as in `\u0000`.
    fn max_job_bytes(&self) -> usize {
        6 * (self.max_payload + 2 * MAX_HEADERS)
    }

    fn too_long(&self) -> String {
        format!("it is past the limit of {} bytes for a payload (`limits.payload`)", self.max_payload)
    }
}

/// Hands an array's elements to the checker one at a time, so that the array is never held whole.
struct ArrayVisitor<'a> {
    checker: &'a mut Checker,
    allowance: &'a Cell<usize>,
    /// Why the checker refused an element. It is not returned as serde's error, since serde would add a position.
    refusal: &'a mut Option<String>,
}

impl<'de> de::Visitor<'de> for ArrayVisitor<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an array of jobs")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut elements: A) -> Result<(), A::Error> {
        while self.refusal.is_none()
            && let Some(json) = elements.next_element::<Box<RawValue>>()?
        {
            *self.refusal = self.checker.add(json.get()).err();
            self.allowance.set(self.checker.max_job_bytes());
        }
        Ok(())
    }
}

/// A reader that ends once it has read `allowance` bytes. The allowance is reset after each element of the array, so it
/// limits the size of one job.
struct LimitedReader<'a, R> {
    source: R,
    allowance: &'a Cell<usize>,
}

impl<R: Read> Read for LimitedReader<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let limit = buffer.len().min(self.allowance.get());
        let read = self.source.read(&mut buffer[..limit])?;
        self.allowance.update(|left| left - read);
        Ok(read)
    }
}
