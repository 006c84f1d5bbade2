//! Mutates real journals at random. `FUZZ_SECONDS=600` keeps it going.

use std::ffi::OsStr;
use std::time::{Duration, Instant};

use unstale_store::Value;
use unstale_store::record::Tracking;
use unstale_store::stamp::{Kind, Stamp};
use unstale_syntax::Hash;
use unstale_trace::journal::{frame, parse};
use unstale_trace::{Event, File, Function, How, Listing, Module, Reading, Seen, Spawn, WriteMode, Writing};

fn sample() -> Vec<Vec<u8>> {
    let (file, stamp) =
        (File::from(OsStr::new("/a/b.py")), Stamp { kind: Kind::File, size: 1, modified: 2, changed: 3, inode: 4 });
    let function = Function { file: file.clone(), qualified: "f".into(), line: 1 };
    let mut events = vec![
        Event::Joined { ancestors: vec!["1".into()], arguments: Some(vec!["b.py".into()]) },
        Event::Search(vec!["/a".into(), "/b".into()]),
        Event::Loaded(Module { file: file.clone(), name: Some("b".into()), text: b"x = 1"[..].into(), raw: Hash(1) }),
        Event::Code { function, how: How::Read("numba".into()), lasting: true },
        Event::Read(file.clone(), Reading { at: 5, stamp, log: Some(stamp), as_source: false }),
        Event::Hashed(file.clone(), stamp, Hash(2)),
        Event::Wrote(file.clone(), Writing { at: 6, before: None, mode: WriteMode::Replace, figure: true }),
        Event::Listed(Listing { folder: file.clone(), pattern: None, found: Some([("x".into(), true)].into()) }),
        Event::Input(file, Tracking::Stat, 7),
        Event::Spawned(Spawn { scripts: vec!["b.py".into()], ..Spawn::default() }),
        Event::Param(
            "p".into(),
            Value::Tuple(vec![Value::Float(f64::NAN), Value::Dict(vec![(Value::None, Value::None)])]),
        ),
    ];
    let mut seen = Seen::default();
    events.iter().for_each(|event| seen.apply(event.clone()));
    events.push(Event::Backlog(Box::new(seen)));
    events.iter().map(frame).collect()
}

struct Chance(u64);

impl Chance {
    fn below(&mut self, end: usize) -> usize {
        self.0 = self.0.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (self.0 >> 33) as usize % end
    }

    fn damage(&mut self, mut bytes: Vec<u8>) -> Vec<u8> {
        for _ in 0..self.below(4) {
            let (at, byte) = (4 + self.below(bytes.len() - 4), self.below(256) as u8);
            match self.below(5) {
                0 => bytes[at] = byte,
                1 => bytes[at] ^= 1 << (byte % 8),
                2 => drop(bytes.splice(at..at, vec![byte; 1 + self.below(12)])),
                3 if bytes.len() > 5 => drop(bytes.remove(at)),
                _ => {
                    let copied = bytes[4 + self.below(bytes.len() - 4)..].to_vec();
                    bytes.splice(at..at, copied);
                }
            }
        }
        // A right length lets the damage reach the decoder.
        let length = if self.below(20) == 0 { self.below(1 << 31) >> self.below(31) } else { bytes.len() - 4 };
        bytes[..4].copy_from_slice(&(length as u32).to_le_bytes());
        bytes
    }
}

#[test]
fn no_journal_panics_its_reader() {
    let seconds = std::env::var("FUZZ_SECONDS").map_or(0, |text| text.parse().expect("a number of seconds"));
    let (sample, mut chance, started, mut tried) = (sample(), Chance(1), Instant::now(), 0_u64);
    assert_eq!(parse(&sample.concat()).0.len(), sample.len());
    while tried < 20_000 || started.elapsed() < Duration::from_secs(seconds) {
        let mut bytes = Vec::new();
        for _ in 0..3 {
            let event = sample[chance.below(sample.len())].clone();
            bytes.extend(chance.damage(event));
        }
        let ((events, used), mut seen) = (parse(&bytes), Seen::default());
        assert!(used <= bytes.len());
        events.into_iter().for_each(|event| seen.apply(event));
        assert!(seen.unobserved().count() <= seen.spawns.len());
        tried += 1;
    }
    println!("{tried} journals");
}
