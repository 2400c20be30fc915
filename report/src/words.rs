//! Names and numbers as people write them.

use cpp_demangle::{DemangleOptions, Symbol};

/// A longer name loses its template arguments.
const LONG_NAME: usize = 60;

/// Text from a file, without the characters that steer a terminal or reorder what follows them.
pub fn printable(text: &str) -> String {
    let steers = |c: char| c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    text.replace('\t', "    ").replace(steers, "\u{fffd}")
}

/// A function's name, demangled if it is C++.
pub struct Name {
    /// With its parameters.
    pub full: String,
    /// Fit for a heading.
    pub short: String,
}

impl Name {
    pub fn of(linker_name: &str) -> Self {
        // Without the prefix, a C function called `f` or `i` would read as a type.
        let symbol = Symbol::new(linker_name).ok().filter(|_| linker_name.starts_with("_Z"));
        let spelled = |options: DemangleOptions| {
            let demangled = symbol.as_ref().and_then(|symbol| symbol.demangle_with_options(&options).ok());
            printable(demangled.as_deref().unwrap_or(linker_name))
        };
        let full = spelled(DemangleOptions::new());
        let bare = || spelled(DemangleOptions::new().no_params().no_return_type());
        let short = if full.len() <= LONG_NAME { full.clone() } else { without_long_arguments(bare()) };
        Self { full, short }
    }
}

fn without_long_arguments(name: String) -> String {
    if name.len() <= LONG_NAME {
        return name;
    }
    let (mut short, mut depth) = (String::new(), 0_usize);
    for c in name.chars() {
        match c {
            '<' if depth > 0 || !short.trim_end_matches('<').ends_with("operator") => depth += 1,
            '>' if depth == 1 => (short, depth) = (short + "<...>", 0),
            '>' if depth > 1 => depth -= 1,
            _ if depth == 0 => short.push(c),
            _ => {}
        }
    }
    if depth == 0 { short } else { name }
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
    fn long_cpp_names_lose_their_arguments() {
        assert_eq!(Name::of("f").short, "f");
        assert_eq!(Name::of("_ZN2ns3sumEPi").short, "ns::sum(int*)");
        let name = Name::of("_ZNSt8_Rb_treeIiSt4pairIKiiESt10_Select1stIS2_ESt4lessIiESaIS2_EE4findERS1_");
        assert_eq!(name.short, "std::_Rb_tree<...>::find");
        assert!(name.full.ends_with("::find(int const&)"), "{}", name.full);
        let operator = format!("Table<{}>::operator<<", "Key, ".repeat(20));
        assert_eq!(without_long_arguments(operator), "Table<...>::operator<<");
    }

    #[test]
    fn numbers_read_as_people_write_them() {
        assert_eq!(counted(1_002_003, "access"), "1,002,003 accesses");
        assert_eq!([size(0), size(1536), size(u64::MAX)], ["0 B", "1.5 KiB", "16 EiB"]);
    }
}
