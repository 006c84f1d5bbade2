//! Scans any bytes in each language. A NUL splits them into the main file and the one that every include finds.
#![no_main]

use std::path::Path;

use unstale_engine::paths::Paths;
use unstale_paper::{Language, scan};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let Some((choice, data)) = data.split_first() else { return };
    let language = [Language::Latex, Language::Typst, Language::Markdown][usize::from(choice % 3)];
    let (main, mut files) = (Path::new("/project/main"), data.splitn(2, |&byte| byte == 0));
    let (first, second) = (files.next().unwrap_or_default(), files.next().unwrap_or_default());
    let read = |path: &Path| Ok(if path == main { first } else { second }.to_vec());
    let Ok(document) = scan::scan(&Paths::new("/project".into()), main, language, &read) else { return };
    for source in &document.sources {
        assert!(source.prose.iter().all(|range| source.text.get(range.clone()).is_some()));
    }
    let mut last = (0, 0);
    for citation in &document.citations {
        let source = &document.sources[citation.spot.source];
        source.sentence(citation.spot.offset);
        if let Some(slot) = &citation.slot {
            assert!(last <= (citation.spot.source, slot.range.start), "slots overlap");
            assert!(!source.text[slot.range.clone()].contains('<'));
            last = (citation.spot.source, slot.range.end);
        }
    }
});
