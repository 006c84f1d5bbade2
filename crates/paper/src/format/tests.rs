use super::*;

fn printed(value: Value, format: &str) -> String {
    Printed::new(&value, format.parse().unwrap(), None).unwrap().to_string()
}

#[test]
fn numbers_round_half_up_in_decimal() {
    for (value, format, expected) in [
        (0.125, ".2f", "0.13"),
        (2.675, ".2f", "2.68"),
        (-2.675, ".2f", "−2.68"),
        (1.005, ".2f", "1.01"),
        (0.5, "d", "1"),
        (2.5, ".0f", "3"),
        (0.004, ".2f", "0.00"),
        (0.005, ".2f", "0.01"),
        (-0.001, ".2f", "0.00"),
        (-0.0, "+.1f", "+0.0"),
        (999.995, ",.2f", "1,000.00"),
        (1234567.0, ",d", "1,234,567"),
        (0.9345, ".1pct", "93.5%"),
        (0.07, "pct", "7%"),
        (0.0115, "+.1%", "+1.2%"),
        (0.000995, ".1e", "1.0 × 10⁻³"),
        (-12345.0, ".2e", "−1.23 × 10⁴"),
        (0.0, ".1e", "0.0"),
        (0.1, ".3g", "0.100"),
        (999.6, ".3g", "1.00 × 10³"),
        (1e21, ",d", "1,000,000,000,000,000,000,000"),
        (f64::NAN, ".2f", "NaN"),
        (f64::NEG_INFINITY, ".1pct", "−∞"),
    ] {
        assert_eq!(printed(Value::Float(value), format), expected, "{value} {format}");
    }
}

#[test]
fn a_number_with_no_format_is_short() {
    for (value, expected) in
        [(0.93333333, "0.9333"), (0.1 + 0.2, "0.3"), (3.0, "3"), (123456.7, "123457"), (3e-5, "3 × 10⁻⁵"), (0.0, "0")]
    {
        assert_eq!(printed(Value::Float(value), ""), expected);
    }
    assert_eq!(printed(Value::Int("9".repeat(30)), ""), "9".repeat(30));
}

#[test]
fn narrow_floats_and_decimals_round_as_python_shows_them() {
    let typed = |name: &str, value| Value::Typed(name.into(), Box::new(value));
    assert_eq!(printed(typed("numpy.float32", Value::Float(2.675f32.into())), ".2f"), "2.68");
    let array = Value::List(vec![Value::Float(2.675f32.into()), Value::Float(1.0)]);
    assert_eq!(printed(typed("torch.float32", array), ".2f"), "2.68, 1.00");
    assert_eq!(printed(typed("fractions.Fraction", Value::Str("-1/8".into())), ".2f"), "−0.13");
    assert_eq!(printed(typed("decimal.Decimal", Value::Str("1.25E+1".into())), ".0f"), "13");
}

#[test]
fn a_sample_is_mean_and_deviation() {
    let stat = Value::Stat(Stat { mean: 0.93456, std: 0.01234, n: 5 });
    assert_eq!(printed(stat.clone(), ""), "0.935 ± 0.012");
    assert_eq!(printed(stat, "+.1pct"), "+93.5 ± 1.2%");
}

#[test]
fn strings_stay_text_and_units_follow() {
    assert_eq!(printed(Value::Str("0.125".into()), ".2f"), "0.125");
    let with =
        |format: &str, unit| Printed::new(&Value::Float(1.5), format.parse().unwrap(), Some(unit)).unwrap().to_string();
    assert_eq!(
        [with("", "ms"), with(".2f bare", "ms"), with("", "%"), with("pct", "%")],
        ["1.5 ms", "1.50", "1.5%", "150%"]
    );
}

#[test]
fn a_malformed_format_is_refused() {
    for format in ["2f", ".f", ".100f", ".2d", ".2x", ",+d", ".2f ms", "{:.2f}", ".٢f"] {
        assert!(format.parse::<Formats>().is_err(), "{format}");
    }
}

#[test]
fn rounding_agrees_with_integer_arithmetic() {
    let mut random = crate::seeded(7);
    for _ in 0..20_000 {
        let size = 10usize.pow(1 + random(9) as u32);
        let (units, scale, places) = (random(size) as u128, random(10) as u32, random(10) as u32);
        let rounded = (units * 10u128.pow(places) * 2 + 10u128.pow(scale)) / (2 * 10u128.pow(scale));
        let value: f64 = format!("{units}e-{scale}").parse().unwrap();
        let text = printed(Value::Float(value), &format!(",.{places}f"));
        assert_eq!(text.replace([',', '.'], "").parse(), Ok(rounded), "{value} to {places}: {text}");
        assert_eq!(text.split_once('.').map_or(0, |(_, fraction)| fraction.len()), places as usize);
    }
}
