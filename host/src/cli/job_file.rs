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
use crate::config::Mistake;

/// The most distinct tasks that are looked up among the live nodes.
const MOST_WANTED: usize = 1000;
const BYTE_ORDER_MARK: &str = "\u{feff}";

pub(super) struct JobFile {
    pub count: u64,
    pub wanted: BTreeSet<(Queue, Task)>,
    /// A private copy: stdin cannot be read twice, and a file may change between two readings.
    /// Each job is its place, a space and its JSON, and ends with a NUL, which JSON cannot hold.
    copy: BufReader<File>,
    unit: &'static str,
    max_payload: usize,
}

impl JobFile {
    /// `-` is stdin.
    pub fn check(path: &Path, max_payload: usize) -> anyhow::Result<Self> {
        let (name, source): (String, Box<dyn Read>) = if path == Path::new("-") {
            ("stdin".into(), Box::new(io::stdin()))
        } else {
            let file = File::open(path).map_err(|error| Mistake(format!("{}: {error}", path.display())))?;
            (path.display().to_string(), Box::new(file))
        };
        let mut source = BufReader::new(source);
        let (line, is_array) = skip_to_json(&mut source).map_err(|error| Mistake(format!("{name}: {error}")))?;
        let mut checker = Checker {
            number: if is_array { 1 } else { line },
            copy: BufWriter::new(tempfile::tempfile().context("cannot make a temporary file")?),
            bar: output::progress("checking", None),
            wanted: BTreeSet::new(),
            max_payload,
        };
        let (unit, checked) =
            if is_array { ("job", checker.read_array(source)) } else { ("line", checker.read_lines(source)) };
        checked.map_err(|why| Mistake(format!("{name}, {unit} {}: {why}\nNothing was stored.", checker.number)))?;
        let mut copy = checker.copy.into_inner().context("cannot write a temporary copy of the jobs")?;
        copy.rewind()?;
        let (count, wanted) = (checker.bar.position(), checker.wanted);
        Ok(Self { count, wanted, copy: BufReader::new(copy), unit, max_payload })
    }

    /// The next jobs, and where they start, such as `line 7`.
    pub fn next_batch(&mut self) -> anyhow::Result<Option<(String, Vec<NewJob>)>> {
        let weight = |record: &io::Result<Vec<u8>>| record.as_ref().map_or(0, Vec::len);
        let (mut place, mut jobs) = (None, Vec::new());
        for record in split_into_requests(self.copy.by_ref().split(0), weight).next().unwrap_or_default() {
            let record = String::from_utf8(record?)?;
            let (number, json) = record.split_once(' ').context("the temporary copy of the jobs is damaged")?;
            place.get_or_insert_with(|| format!("{} {number}", self.unit));
            jobs.push(NewJob::from_json(json, self.max_payload)?);
        }
        Ok(place.map(|place| (place, jobs)))
    }
}

/// Passes a byte order mark and blank lines. Gives the line that follows, and whether it starts an array.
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
    wanted: BTreeSet<(Queue, Task)>,
    max_payload: usize,
}

impl Checker {
    fn read_lines(&mut self, mut source: impl BufRead) -> Result<(), String> {
        let mut line = String::new();
        loop {
            line.clear();
            let read = source.by_ref().take(self.longest_job() as u64).read_line(&mut line);
            match read.map_err(|error| error.to_string())? {
                0 => return Ok(()),
                read if read == self.longest_job() => return Err(self.too_long()),
                _ => {}
            }
            // Files that were joined may have a mark on any line.
            match line.trim_start_matches(BYTE_ORDER_MARK).trim_end() {
                "" => self.number += 1,
                json => self.add(json)?,
            }
        }
    }

    fn read_array(&mut self, source: impl Read) -> Result<(), String> {
        let allowance = Cell::new(self.longest_job());
        let mut json = serde_json::Deserializer::from_reader(Rationed { source, allowance: &allowance });
        let mut refusal = None;
        let read = json.deserialize_seq(Elements { checker: self, allowance: &allowance, refusal: &mut refusal });
        match (refusal, read.and_then(|()| json.end())) {
            (Some(why), _) => Err(why),
            _ if allowance.get() == 0 => Err(self.too_long()),
            (None, read) => read.map_err(|error| error.to_string()),
        }
    }

    fn add(&mut self, json: &str) -> Result<(), String> {
        let job = NewJob::from_json(json, self.max_payload).map_err(|invalid| invalid.to_string())?;
        if self.wanted.len() < MOST_WANTED {
            self.wanted.insert((job.spec().queue.clone(), job.spec().task.clone()));
        }
        write!(self.copy, "{} {json}\0", self.number)
            .map_err(|error| format!("cannot write a temporary copy: {error}"))?;
        self.bar.inc(1);
        self.number += 1;
        Ok(())
    }

    /// In a JSON string, one byte can take six.
    fn longest_job(&self) -> usize {
        6 * (self.max_payload + 2 * MAX_HEADERS)
    }

    fn too_long(&self) -> String {
        format!("it is past the limit of {} bytes for a payload (`limits.payload`)", self.max_payload)
    }
}

/// Hands an array's elements to the checker one at a time, so that the array is never held whole.
struct Elements<'a> {
    checker: &'a mut Checker,
    allowance: &'a Cell<usize>,
    /// Why the checker refused an element. serde would add a position to it.
    refusal: &'a mut Option<String>,
}

impl<'de> de::Visitor<'de> for Elements<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an array of jobs")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut elements: A) -> Result<(), A::Error> {
        while self.refusal.is_none()
            && let Some(json) = elements.next_element::<Box<RawValue>>()?
        {
            *self.refusal = self.checker.add(json.get()).err();
            self.allowance.set(self.checker.longest_job());
        }
        Ok(())
    }
}

/// A reader that ends when its allowance of bytes is used up. Each element of an array renews that.
struct Rationed<'a, R> {
    source: R,
    allowance: &'a Cell<usize>,
}

impl<R: Read> Read for Rationed<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let most = buffer.len().min(self.allowance.get());
        let read = self.source.read(&mut buffer[..most])?;
        self.allowance.update(|left| left - read);
        Ok(read)
    }
}
