//! Prints any number with any format, and checks that rounding moves it by half a place at most.
#![no_main]

use unstale_engine::store::{Stat, Value};
use unstale_paper::format::{Formats, Printed, Style};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let Some((bits, text)) = data.split_first_chunk() else { return };
    let (float, text) = (f64::from_le_bytes(*bits), String::from_utf8_lossy(text));
    let (format, digits) = text.split_once('\0').unwrap_or((&text, "1"));
    let Ok(Formats { all: format, .. }) = format.parse() else { return };
    let print = |value| Printed::new(&value, format, None).expect("not a dictionary").to_string();
    print(Value::Stat(Stat { mean: 1.0 / float, std: float, n: 2 }));
    print(Value::Typed("numpy.float32".into(), Box::new(Value::Float(float))));
    print(Value::Typed("decimal.Decimal".into(), Box::new(Value::Str(digits.into()))));
    let printed = print(Value::Float(float));
    if let (Style::Fixed(places), true) = (format.style, float.is_finite()) {
        let back: f64 = printed.replace('−', "-").replace(',', "").parse().expect("a number");
        assert!((back - float).abs() <= 0.5001 * 10f64.powi(-places as i32) + float.abs() * 1e-15, "{printed}");
    }
});
