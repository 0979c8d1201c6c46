//! Compression and checksums on a guest's behalf.

use std::io::Read;

use super::*;
use crate::capability::bindings::thallo::plugin::codecs::{Flush, Format, Host, Options};

fn options(format: Format, level: Option<u8>) -> Options {
    Options { format, level, window_bits: 15, dictionary: Vec::new() }
}

fn convert_all(job: &mut Capabilities, options: Options, mut input: &[u8], limit: u32) -> Result<Vec<u8>, Error> {
    let (id, mut output) = (job.open(options)?, Vec::new());
    loop {
        let step = job.convert(id, input.to_vec(), Flush::Finish, limit)?;
        assert!(step.has_ended || step.consumed > 0 || !step.output.is_empty(), "it is stuck");
        assert!(step.output.len() <= (limit as usize).min(64 << 10));
        input = &input[step.consumed as usize..];
        output.extend(step.output);
        if step.has_ended {
            return Ok(output);
        }
    }
}

#[test]
fn every_format_round_trips_in_bounded_steps() {
    let text: Vec<u8> = (0..50_000).flat_map(|number| format!("{number},").into_bytes()).collect();
    let mut job = job(&grants(""));
    for (format, limit) in [(Format::Gzip, u32::MAX), (Format::Zlib, 1000), (Format::Raw, 64 << 10)] {
        let packed = convert_all(&mut job, options(format, Some(6)), &text, limit).unwrap();
        assert!(packed.len() < text.len() / 2);
        assert!(convert_all(&mut job, options(format, None), &packed, limit).unwrap() == text);
        if format == Format::Gzip {
            let mut unpacked = Vec::new();
            flate2::read::GzDecoder::new(&packed[..]).read_to_end(&mut unpacked).unwrap();
            assert!(unpacked == text);
        }
    }
    assert!(job.pending.codecs.is_empty());
}

#[test]
fn bad_options_and_data_are_errors() {
    let mut job = job(&grants(""));
    assert_error(job.open(options(Format::Gzip, Some(10))), "Invalid", "level");
    assert_error(job.open(Options { window_bits: 8, ..options(Format::Raw, None) }), "Invalid", "window");
    assert_error(convert_all(&mut job, options(Format::Gzip, None), b"plain text", 99), "Failed", "header");

    let with_words = |level| Options { dictionary: b"no play".to_vec(), ..options(Format::Zlib, level) };
    let packed = convert_all(&mut job, with_words(Some(9)), b"no play", 99).unwrap();
    assert_eq!(convert_all(&mut job, with_words(None), &packed, 99).unwrap(), b"no play");
    assert_error(convert_all(&mut job, options(Format::Zlib, None), &packed, 99), "Failed", "dictionary");
}

#[test]
fn calls_in_any_order_give_a_reply_or_an_error() {
    let (mut random, mut job, mut replies) = (fastrand::Rng::with_seed(7), job(&grants("")), 0);
    for _ in 0..300 {
        let id = job.open(Options {
            format: [Format::Gzip, Format::Zlib, Format::Raw][random.usize(..3)],
            level: random.bool().then(|| random.u8(..10)),
            window_bits: random.u8(9..16),
            dictionary: vec![7; random.usize(..2) * random.usize(..50_000)],
        });
        let id = id.unwrap();
        for _ in 0..20 {
            let input: Vec<u8> = (0..random.usize(..2000)).map(|_| random.u8(..9)).collect();
            let flush = [Flush::None, Flush::Sync, Flush::Full, Flush::Finish][random.usize(..4)];
            let (length, limit) = (input.len(), random.u32(..300));
            if let Ok(step) = job.convert(id, input, flush, limit) {
                assert!(step.consumed as usize <= length && step.output.len() <= limit.max(1) as usize);
                replies += 1;
            }
        }
        job.close(id);
    }
    assert!(replies > 500, "{replies}");
}

#[test]
fn open_codecs_are_bounded_by_the_plugins_memory_and_end_with_their_job() {
    let mut job = job(&grants("memory = '16MiB'"));
    let ids: Vec<_> = (0..1000).map_while(|_| job.open(options(Format::Gzip, Some(1))).ok()).collect();
    assert_eq!(ids.len(), 42);
    assert_error(job.open(options(Format::Gzip, Some(1))), "TooLarge", "`plugin.p.memory`");

    job.end();
    assert_error(job.convert(ids[0], Vec::new(), Flush::Finish, 99), "Invalid", "job has ended");
    job.open(options(Format::Gzip, Some(1))).unwrap();
}

#[test]
fn checksums_have_their_published_values() {
    let mut job = job(&grants(""));
    assert_eq!(job.md5(b"abc".to_vec()).unwrap(), 0x900150983cd24fb0d6963f7d28e17f72_u128.to_be_bytes());
    let start = job.crc32(b"1234".to_vec(), 0).unwrap();
    assert_eq!(job.crc32(b"56789".to_vec(), start).unwrap(), 0xcbf43926);
    assert_error(job.md5(vec![0; (32 << 20) + 1]), "TooLarge", "limit");
}
