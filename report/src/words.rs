//! Text and numbers as people write them.

/// Text from a file, without the characters that steer a terminal or reorder what follows them.
pub fn printable(text: &str) -> String {
    let steers = |c: char| c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    text.replace('\t', "    ").replace(steers, "\u{fffd}")
}

/// `1234567` as `1,234,567`.
pub fn grouped(number: u64) -> String {
    match number {
        ..1000 => number.to_string(),
        _ => format!("{},{:03}", grouped(number / 1000), number % 1000),
    }
}

/// `1 line`, `2 lines`, `2 accesses`.
pub fn counted(number: u64, noun: &str) -> String {
    let ending = match (number, noun.ends_with('s')) {
        (1, _) => "",
        (_, true) => "es",
        (_, false) => "s",
    };
    format!("{} {noun}{ending}", grouped(number))
}

/// A size, to two or three digits.
pub fn size(bytes: u64) -> String {
    let power = bytes.max(1).ilog2() / 10;
    let value = bytes as f64 / (1_u64 << (10 * power)) as f64;
    let decimals = usize::from(power > 0 && value < 10.0);
    format!("{value:.decimals$} {}", ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"][power as usize])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_read_as_people_write_them() {
        assert_eq!(counted(1_002_003, "access"), "1,002,003 accesses");
        assert_eq!([size(0), size(1536), size(u64::MAX)], ["0 B", "1.5 KiB", "16 EiB"]);
    }
}
