//! Decimal numbers, so that rounding is of the digits that a person sees and not of the nearest binary fraction.

/// An exponent past this is not read as a number.
const LARGEST_EXPONENT: i64 = 100_000;

/// `0.digits` times ten to the `point`. The digits have no zero at either end.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Decimal {
    pub negative: bool,
    digits: String,
    point: i64,
}

impl Decimal {
    /// Reads `-12.5e3` and the like.
    pub fn parse(text: &str) -> Option<Self> {
        let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
        let exponent = exponent.parse().ok().filter(|e| (-LARGEST_EXPONENT..=LARGEST_EXPONENT).contains(e))?;
        let unsigned = mantissa.strip_prefix('-').unwrap_or(mantissa);
        let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
        let digits = [whole, fraction].concat();
        let valid = !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit());
        valid.then(|| Self::new(mantissa.starts_with('-'), &digits, whole.len() as i64).shifted(exponent))
    }

    /// The shortest digits that read back as this float.
    pub fn of(value: f64) -> Option<Self> {
        Self::parse(&format!("{value:e}"))
    }

    fn new(negative: bool, digits: &str, point: i64) -> Self {
        let from_first = digits.trim_start_matches('0');
        if from_first.is_empty() {
            return Self::default();
        }
        let point = point - (digits.len() - from_first.len()) as i64;
        Self { negative, digits: from_first.trim_end_matches('0').to_owned(), point }
    }

    pub fn is_zero(&self) -> bool {
        self.digits.is_empty()
    }

    /// The power of ten of the first digit.
    pub fn exponent(&self) -> i64 {
        if self.is_zero() { 0 } else { self.point - 1 }
    }

    /// How many places after the point it takes to write it exactly.
    pub fn places(&self) -> i64 {
        (self.digits.len() as i64 - self.point).max(0)
    }

    /// Times ten to the `by`.
    pub fn shifted(&self, by: i64) -> Self {
        Self::new(self.negative, &self.digits, self.point + by)
    }

    /// To `places` after the point. A half goes away from zero.
    pub fn rounded(&self, places: i64) -> Self {
        let Ok(keep) = usize::try_from(self.point + places) else { return Self::default() };
        match self.digits.as_bytes().get(keep) {
            None => self.clone(),
            Some(..b'5') => Self::new(self.negative, &self.digits[..keep], self.point),
            Some(_) => {
                let mut digits = format!("0{}", self.digits[..keep].trim_end_matches('9'));
                let last = digits.pop().map_or(b'0', |digit| digit as u8);
                digits.push(char::from(last + 1));
                Self::new(self.negative, &digits, self.point + 1)
            }
        }
    }

    pub fn significant(&self, digits: i64) -> Self {
        self.rounded(digits - self.point)
    }

    /// Without the sign, and cut or padded to `places`.
    pub fn write(&self, places: i64, grouped: bool) -> String {
        let digit = |at: i64| {
            usize::try_from(at).ok().and_then(|at| self.digits.as_bytes().get(at)).map_or('0', |&b| char::from(b))
        };
        let mut text = String::new();
        for left in (1..=self.point.max(1)).rev() {
            text.push(digit(self.point - left));
            if grouped && left > 1 && left % 3 == 1 {
                text.push(',');
            }
        }
        if places > 0 {
            text.push('.');
            text.extend((0..places).map(|at| digit(self.point + at)));
        }
        text
    }
}
